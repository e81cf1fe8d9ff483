/* Keeps the ledger's records in a folder, so that they outlive the daemon. */
#pragma once

#include <systemd/sd-id128.h>

#include "daemon/ledger/snapshot.h"
#include "daemon/sources/processes.h"
#include "daemon/store/store.h"

/* In the state folder: where the records are put when the runtime folder is lost. */
#define SAVED_LEDGER "saved-ledger"

struct ledger_store {
    struct store store;
    char boot[SD_ID128_STRING_MAX];
};

bool ledger_store_open(struct ledger_store *stored, const char *parent, const char *name,
                       struct fault *fault);

/* Moves here the records in PARENT/SAVED_LEDGER, if there are any. */
bool ledger_store_take_over(struct ledger_store *stored, const char *parent, struct fault *fault);

/* Restores every record into the processes' ledger. */
bool ledger_store_load(struct ledger_store *stored, struct processes *processes,
                       struct fault *fault);

bool ledger_store_put(struct ledger_store *stored, struct snapshot snapshot, struct fault *fault);
bool ledger_store_remove(struct ledger_store *stored, uint64_t serial, const char *id,
                         struct fault *fault);
