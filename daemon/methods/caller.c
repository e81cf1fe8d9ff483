#include "daemon/methods/caller.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "daemon/host/access.h"
#include "daemon/ledger/capacity.h"
#include "daemon/ledger/description.h"
#include "daemon/ledger/holders.h"

/* A record lists its holds, and is written again for each new one. */
#define HOLDS_OF_ONE_MOST 4096

bool caller_is_admin(const struct service *service, const struct call *call)
{
    return quota_is_admin(&service->quota, call->peer->user.uid);
}

bool caller_may_take(const struct service *service, const struct call *call,
                     const struct device *device)
{
    const struct user *user = &call->peer->user;

    return caller_is_admin(service, call) || nodes_admit(device->nodes, user->uid, user->groups);
}

bool find_device(const struct service *service, const char *name, const struct device **device,
                 struct fault *fault)
{
    *device = name ? table_find(service->table, name) : NULL;
    if (*device || !name)
        return true;
    return service->table->complete ? fail_about(fault, FAULT_NO_SUCH_DEVICE, name)
                                    : fail_about(fault, FAULT_NOT_READY, NULL);
}

struct lease *caller_find_lease(const struct service *service, const struct call *call,
                                const char *id, struct fault *fault)
{
    struct lease *lease = ledger_find(&service->ledger, id);

    if (lease && (lease->owner.uid == call->peer->user.uid || caller_is_admin(service, call)))
        return lease;
    fail_about(fault, lease ? FAULT_PERMISSION_DENIED : FAULT_NO_SUCH_RESERVATION, NULL);
    return NULL;
}

static struct lease *search_ancestry(const struct service *service, const struct call *call,
                                     struct lease *(*pick)(const struct holder *holder))
{
    struct ancestry ancestry = {.pid = call->peer->pid};
    struct lease *found = NULL;

    for (const struct holder *holder;
         !found && (holder = ancestry_next(&ancestry, &service->ledger));)
        found = pick(holder);
    /* A connection can outlive its process, and the pid can pass to another user's job. */
    if (found && found->owner.uid != call->peer->user.uid && !peer_keeps_its_pid(call->peer))
        return NULL;
    return found;
}

struct lease *caller_home(const struct service *service, const struct call *call)
{
    return search_ancestry(service, call, holder_home);
}

struct lease *caller_scope(const struct service *service, const struct call *call)
{
    return service->ledger.n_joined > 0 ? search_ancestry(service, call, holder_scope) : NULL;
}

maybe_u64 caller_ration(const struct service *service, const struct lease *home,
                        const struct device *device, bool *outside)
{
    struct ration ration =
        home ? capacity_ration(home, device, service->config) : (struct ration){0};

    *outside = ration.outside;
    return home ? known(ration.size) : UNKNOWN;
}

device_list devices_named(const struct table *table, string_list names, struct arena *arena)
{
    bool *named = arena_calloc(arena, table->devices.count, sizeof(*named));
    device_list devices = {0};

    EACH (name, names) {
        const struct device *device = table_find(table, *name);

        if (device)
            named[device - table->devices.items] = true;
    }
    EACH (device, table->devices)
        if (!names.items || named[device - table->devices.items])
            *ARENA_APPEND(arena, devices) = device;
    return devices;
}

bool caller_setup(const struct service *service, struct call *call,
                  const struct limits_request *request, struct caller_setup *setup,
                  struct fault *fault)
{
    uint64_t bits = value_or(request->pointer_bits, 64);
    device_list visible = devices_named(service->table, request->visible, &call->arena);

    setup->environment = environment_for(visible, &call->peer->user, &call->arena);
    setup->program = (struct program){request->untouched, setup->environment.narrow, bits == 32};
    return bits == 32 || bits == 64 || fail_about(fault, FAULT_INVALID_PARAMETER, "pointer_bits");
}

void reply_with_lease(const struct service *service, struct call *call, const struct lease *lease)
{
    call_reply(call, &(struct reservation_reply){
                         lease_describe(lease, service_now(service), &call->arena)});
}

struct lease *lease_open(struct service *service, struct lease_terms terms, struct fault *fault)
{
    char id[LEASE_ID_SIZE];
    uint64_t random;

    if (!quota_allows(&service->quota, terms.owner.uid, RESOURCE_RESERVATIONS, 1, fault))
        return NULL;
    if (getrandom(&random, sizeof(random), 0) != sizeof(random)) {
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot draw an id: %s", strerror(errno));
        return NULL;
    }
    snprintf(id, sizeof(id), "%016" PRIx64, random);
    terms.id = id;
    return ledger_add(&service->ledger, &terms);
}

bool caller_hold(struct service *service, const struct call *call, struct lease *lease, bool joined,
                 struct hold **added, struct fault *fault)
{
    struct holder *holder = processes_hold_peer(&service->processes, call->peer, fault);

    *added = NULL;
    if (!holder)
        return false;
    if (hold_find(holder, lease, joined))
        return true;
    if (lease->n_holds >= HOLDS_OF_ONE_MOST)
        fail_limit(fault, "members", "a reservation may have %d processes at most",
                   HOLDS_OF_ONE_MOST);
    else if (quota_allows(&service->quota, holder->uid, RESOURCE_HOLDS, 1, fault))
        *added = hold_add(&service->ledger, holder, lease, joined);
    holder_end_if_idle(&service->ledger, holder);
    return *added;
}

bool caller_hold_and_store(struct service *service, const struct call *call, struct lease *lease,
                           bool joined, struct hold **added, struct fault *fault)
{
    if (!caller_hold(service, call, lease, joined, added, fault))
        return false;
    if (!*added || ledger_store_put(&service->stored, lease, fault))
        return true;
    hold_remove(&service->ledger, *added);
    *added = NULL;
    return false;
}
