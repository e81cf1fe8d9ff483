#include "daemon/ledger/quota.h"

#include <assert.h>
#include <inttypes.h>

/* Descriptors that only admins may take. */
#define ADMIN_DESCRIPTORS 64

struct quota_user {
    uint64_t uid;
    uint64_t used[N_RESOURCES];
    uint64_t descriptors;
    struct patience patience;
    UT_hash_handle hh;
};

static const struct {
    const char *name;
    uint64_t most;
    uint64_t descriptors_each;
} resources[N_RESOURCES] = {
    [RESOURCE_CONNECTIONS] = {"connections", 8192, 1},
    [RESOURCE_WATCHERS] = {"watchers", 1024, 0},
    [RESOURCE_WAITERS] = {"waiters", 1024, 0},
    [RESOURCE_RESERVATIONS] = {"reservations", 20000, 0},
    [RESOURCE_MEMBERSHIPS] = {"memberships", 65536, 0},
    [RESOURCE_PROCESSES] = {"processes", 20000, 1},
    [RESOURCE_JOBS] = {"jobs", 1024, 2},
    [RESOURCE_IN_FLIGHT] = {"unread attachments", 1024, 3}, /* two in flight, and their socket */
    [RESOURCE_BUFFERED_BYTES] = {"buffered bytes", 64 * MIB, 0},
};

static struct quota_user *find(const struct quota *quota, uint64_t uid)
{
    struct quota_user *user;

    HASH_FIND(hh, quota->users, &uid, sizeof(uid), user);
    return user;
}

struct patience *quota_patience(const struct quota *quota, uint64_t uid)
{
    return &find(quota, uid)->patience;
}

/* A user may hold no more descriptors than would be left, so there are always some for the next. */
static bool descriptors_allow(const struct quota *quota, uint64_t uid, uint64_t held, uint64_t more)
{
    uint64_t left = sub_capped(quota->descriptors, quota->descriptors_used);

    if (more == 0 || quota_is_admin(quota, uid))
        return more <= left;
    return held + more <= sub_capped(left, ADMIN_DESCRIPTORS + more);
}

bool quota_allows(const struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount,
                  struct fault *fault)
{
    const struct quota_user *user = find(quota, uid);

    if (add_capped(user ? user->used[resource] : 0, amount) > resources[resource].most)
        return fail_limit(fault, resources[resource].name,
                          "user %" PRIu64 " is at the limit of %" PRIu64 " %s", uid,
                          resources[resource].most, resources[resource].name);
    if (!descriptors_allow(quota, uid, user ? user->descriptors : 0,
                           amount * resources[resource].descriptors_each))
        return fail_limit(fault, "descriptors",
                          "user %" PRIu64 " holds its whole share of the daemon's descriptors",
                          uid);
    return true;
}

void quota_charge(struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount)
{
    struct quota_user *user = find(quota, uid);
    uint64_t descriptors = amount * resources[resource].descriptors_each;

    if (!user) {
        user = xcalloc(1, sizeof(*user));
        user->uid = uid;
        HASH_ADD(hh, quota->users, uid, sizeof(uid), user);
    }
    user->used[resource] += amount;
    user->descriptors += descriptors;
    quota->descriptors_used += descriptors;
}

void quota_refund(struct quota *quota, uint64_t uid, enum resource resource, uint64_t amount)
{
    struct quota_user *user = find(quota, uid);
    uint64_t descriptors = amount * resources[resource].descriptors_each;

    assert(user && user->used[resource] >= amount);
    user->used[resource] -= amount;
    user->descriptors -= descriptors;
    quota->descriptors_used -= descriptors;
    for (size_t i = 0; i < N_RESOURCES; i++)
        if (user->used[i] > 0)
            return;
    HASH_DEL(quota->users, user);
    free(user);
}
