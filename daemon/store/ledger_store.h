/* Keeps the ledger in RUNTIME_DIR/ledger, so that it outlives the daemon. */
#pragma once

#include <systemd/sd-id128.h>

#include "daemon/sources/processes.h"
#include "daemon/store/store.h"

struct ledger_store {
    struct store store;
    char boot[SD_ID128_STRING_MAX];
};

/* Loads every record. Those whose holders have died are still to be ended. */
bool ledger_store_open(struct ledger_store *stored, const char *runtime_dir,
                       struct processes *processes, struct fault *fault);

bool ledger_store_put(struct ledger_store *stored, const struct lease *lease, struct fault *fault);
bool ledger_store_remove(struct ledger_store *stored, const struct lease *lease,
                         struct fault *fault);
