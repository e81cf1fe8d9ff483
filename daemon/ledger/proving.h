/* Whether a card may be proved now, and how far the search may go. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Returns nullptr and sets the task's bounds, or says why the card must be left alone. */
const char *proving_plan(const struct ledger *ledger, const struct device *device,
                         const struct driver_view *view, struct proof_task *task);

/* Memory that another program took meanwhile would be kept as a ceiling, or as overhead. */
bool proving_was_disturbed(const struct device *device, uint64_t use_before, uint64_t use_after);
