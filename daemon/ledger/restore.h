/* Builds the ledger again from its records. */
#pragma once

#include "daemon/ledger/snapshot.h"

/* Returns a stored process that still lives, or nullptr. See process_add(). */
typedef struct process *process_finder(void *context, const struct stored_member *stored);

/* nullptr, or why a record cannot be entered in this ledger. */
const char *restore_check(const struct ledger *ledger, const struct snapshot *snapshot);

/* In order of serial. */
void restore_record(struct ledger *ledger, const struct snapshot *snapshot, process_finder *find,
                    void *context);

/* After the last record. It writes those of version 0.1.0 anew. */
void restore_finish(struct ledger *ledger);
