/* Reservations: entering, finding and ending them, and what follows for their jobs. */
#pragma once

#include "daemon/ledger/job.h"

struct reservation_terms {
    const char *id;
    uint64_t serial;
    const char *name;
    const char *token;
    maybe_u64 expires_ms;
    struct reservation *parent;
};

/* These three check nothing and store nothing. Of two grants on one device, the larger stays. */
struct reservation *reservation_add(struct job *job, const struct reservation_terms *terms);
struct grant *reservation_grant(struct reservation *reservation, struct books *books,
                                uint64_t size);
void reservation_move(struct reservation *reservation, struct job *job);

struct grant *grant_find(const struct reservation *reservation, const struct books *books);
void grant_remove(struct grant *grant);

struct reservation *reservation_find(const struct ledger *ledger, const char *id);

/* What finds one by its name, or else by its token. nullptr with neither. The caller frees it. */
char *reservation_key(uint64_t uid, const char *name, const char *token);

/* The key may be nullptr. */
struct reservation *reservation_find_key(const struct ledger *ledger, const char *key);

/* 1 at the top level. */
size_t reservation_depth(const struct reservation *reservation);

/* With those inside it. It leaves their records alone. */
void reservation_remove(struct reservation *reservation);

/* Ends it and those inside it, unless a record stays, which would bring one back. */
bool reservation_release(struct reservation *reservation, struct fault *fault);

/* Confines the job to its reservation. One that has none thereby ends. */
bool job_share(struct job *job, struct fault *fault);

maybe_u64 ledger_next_expiry(const struct ledger *ledger);

/*
 * Follows any change. It ends what has expired or lost its last process, tells jobs their limits,
 * and frees the jobs that are done, so no pointer to a job or a reservation outlasts it.
 */
void ledger_settle(struct ledger *ledger);
