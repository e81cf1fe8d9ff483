/* Whether a card may be proved now, and how far the search may go. */
#pragma once

#include "daemon/core/ledger.h"

/* Returns NULL and sets the order's bounds, or says why the card must be left alone. */
const char *proving_plan(const struct ledger *ledger, const struct card *card,
                         const struct view *view, struct proof_order *order);
