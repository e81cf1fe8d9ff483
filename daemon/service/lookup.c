#include "daemon/service/lookup.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>

#include "daemon/service/thread.h"

struct lookup {
    struct service *service;
    struct call *waiting; /* a list of one, which the call leaves if its client does */
    struct user *user;
    uid_t uid;
    gid_t groups[GROUPS_MOST];
    int n_groups;
    int error;
};

/* On another thread. A uid that has no account has no groups. */
static void look_up(void *context)
{
    struct lookup *lookup = context;
    struct passwd account, *found;
    char space[16 * KIB];

    lookup->error = getpwuid_r(lookup->uid, &account, space, sizeof(space), &found);
    if (!found)
        return;
    lookup->n_groups = GROUPS_MOST;
    if (getgrouplist(account.pw_name, account.pw_gid, lookup->groups, &lookup->n_groups) < 0)
        lookup->error = ERANGE;
}

static void on_looked_up(void *context)
{
    struct lookup *lookup = context;
    struct call *call = lookup->waiting;
    struct fault fault;

    lookup->service->lookups--;
    if (call && lookup->error) {
        fail(&fault, FAULT_SYSTEM_FAILURE, "cannot find the groups of user %u: %s", lookup->uid,
             strerror(lookup->error));
        call_fail(call, &fault);
    } else if (call) {
        for (int i = 0; i < lookup->n_groups; i++)
            *ARENA_APPEND(&call->arena, lookup->user->groups) = lookup->groups[i];
        calls_resume(&lookup->waiting);
    }
    free(lookup);
}

static bool some_rule_names_a_group(const struct config *config)
{
    EACH (rule, config->rules)
        if (rule->groups.names.count > 0)
            return true;
    return false;
}

void lookup_groups(struct service *service, struct call *call, struct user *user)
{
    if (!some_rule_names_a_group(service->config)) {
        call->resume(call);
        return;
    }

    struct lookup *lookup = xcalloc(1, sizeof(*lookup));
    struct fault fault;

    lookup->service = service;
    lookup->user = user;
    lookup->uid = (uid_t)user->uid;
    if (!thread_run(service->loop, look_up, on_looked_up, lookup, &fault)) {
        free(lookup);
        call_fail(call, &fault);
        return;
    }
    call_park(call, &lookup->waiting);
    service->lookups++;
}
