/* Requests for memory, from their arrival until they are granted, refused or out of time. */
#pragma once

#include "daemon/ledger/request.h"

/* What is known to have happened since the last pass. */
enum occasion {
    ON_CHANGE, /* no pass is made unless the ledger has changed */
    ON_SAMPLE, /* measured use is fresh, so memory on a GPU may be granted */
    ON_TICK,   /* every waiter is looked at, changed or not */
};

/* Measured use is fresh. The request ends now, or else waits. */
void queue_submit(struct ledger *ledger, struct request *request);

/* Takes it out of the queue, if it is in it, with no call of on_end. */
void queue_withdraw(struct ledger *ledger, struct request *request);

/* Settles the ledger, and judges the waiters in order. */
void queue_run(struct ledger *ledger, enum occasion occasion);

/* For a demand that cannot wait: admission_secure(), after the waiters have had their turn. */
bool queue_admit(struct ledger *ledger, struct demand *demand, struct fault *fault);

/* When to run it ON_TICK; unknown if there is no need. */
maybe_u64 queue_next_tick(const struct ledger *ledger);

/* Keeps the place of a waiter from before a restart, for a short while. Takes over `key`. */
void queue_keep_place(struct ledger *ledger, const char *id, uint64_t arrival, char *key);

/* Nothing is granted for a moment while such waiters come back. Only waiters may be submitted. */
bool queue_is_paused(const struct ledger *ledger);
