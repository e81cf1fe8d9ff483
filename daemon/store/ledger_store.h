/* Keeps the ledger's records in the runtime folder, and a backup of them in the state folder. */
#pragma once

#include <systemd/sd-id128.h>

#include "daemon/ledger/snapshot.h"
#include "daemon/sources/processes.h"
#include "daemon/store/backup.h"

struct ledger_store {
    struct store store;
    struct backup backup;
    char boot[SD_ID128_STRING_MAX];
    bool abandoned;
};

/* If the runtime folder was deleted, this fills it again from the backup. */
bool ledger_store_open(struct ledger_store *stored, const char *runtime_dir, const char *state_dir,
                       struct fault *fault);

/* For a daemon about to end: changes go to the backup alone, which the next start takes up. */
void ledger_store_abandon(struct ledger_store *stored);

/* Restores every record into the processes' ledger. */
bool ledger_store_load(struct ledger_store *stored, struct processes *processes,
                       struct fault *fault);

bool ledger_store_put(struct ledger_store *stored, struct snapshot snapshot, struct fault *fault);
bool ledger_store_remove(struct ledger_store *stored, uint64_t serial, const char *id,
                         struct fault *fault);
