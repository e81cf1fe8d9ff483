/* What each user may make the daemon hold, so that none can crowd out another. */
#pragma once

#include "daemon/base/hash.h"
#include "proto/fault.h"

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_WATCHERS,
    RESOURCE_WAITERS,
    RESOURCE_RESERVATIONS,
    RESOURCE_MEMBERSHIPS,
    RESOURCE_PROCESSES,
    RESOURCE_JOBS,
    RESOURCE_IN_FLIGHT,
    RESOURCE_BUFFERED_BYTES,
    N_RESOURCES
};

/* Processor time for looking at the locks of one user's jobs, which a job can make slow. */
struct patience {
    uint64_t until_ms;
    int64_t left;
};

struct quota {
    struct quota_user *users;
    uint64_t own_uid;
    uint64_t descriptors; /* how many the daemon can spare for clients */
    uint64_t descriptors_used;
};

/* Root, or the daemon's own user. */
static inline bool quota_is_admin(const struct quota *quota, uint64_t uid)
{
    return uid == 0 || uid == quota->own_uid;
}

/* Whether that much more may be charged; if not, a FAULT_LIMIT_EXCEEDED says which limit holds. */
bool quota_allows(const struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount,
                  struct fault *fault);

/* The user has been charged for something. */
struct patience *quota_patience(const struct quota *quota, uint64_t uid);

/* Never refuses: what was acknowledged before a restart is kept, whatever the limits. */
void quota_charge(struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount);
void quota_refund(struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount);
