/* Changes to a reservation that exists: Resize and Release. */
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/queue.h"
#include "proto/units.h"

/* By its id, or by its name among the caller's or that user's. */
static struct lease *find_meant(const struct service *service, const struct call *call,
                                const char *id, const char *name, maybe_u64 owner,
                                struct fault *fault)
{
    uint64_t uid = value_or(owner, call->peer->user.uid);

    if (!id == !name) {
        fail_about(fault, FAULT_INVALID_PARAMETER, id ? "name" : "id");
        return NULL;
    }
    if (uid != call->peer->user.uid && !caller_is_admin(service, call)) {
        fail_about(fault, FAULT_PERMISSION_DENIED, NULL);
        return NULL;
    }
    if (id)
        return caller_find_lease(service, call, id, fault);

    struct lease *lease = ledger_find_own(&service->ledger, uid, name, NULL);
    if (!lease)
        fail_about(fault, FAULT_NO_SUCH_RESERVATION, NULL);
    return lease;
}

static struct lease *find_resizable(const struct service *service, const struct call *call,
                                    struct fault *fault)
{
    const struct resize_request *request = call->request;
    struct lease *lease =
        find_meant(service, call, request->id, request->name, request->uid, fault);

    if (lease && lease->elastic) {
        fail(fault, FAULT_CONFLICT, "this job reserved nothing, so there is nothing to resize");
        return NULL;
    }
    for (const struct grant *share = lease ? lease->shares : NULL; share; share = share->next)
        if (share->pool.promised > request->size) {
            fail(fault, FAULT_CONFLICT,
                 "reservations inside this one hold %s on %s; release them first",
                 format_size(share->pool.promised).text, share->account->id);
            return NULL;
        }
    return lease;
}

static bool resize(struct service *service, struct call *call, struct lease *lease,
                   struct fault *fault)
{
    const struct resize_request *request = call->request;
    int_list before = {0};

    for (struct grant *share = lease->shares; share; share = share->next) {
        *ARENA_APPEND(&call->arena, before) = share->size;
        share_resize(share, request->size);
    }
    if (!ledger_store_put(&service->stored, lease, fault)) {
        for (struct grant *share = lease->shares; share; share = share->next)
            share_resize(share, *before.items++);
        return false;
    }
    service_changed(service);
    reply_with_lease(service, call, lease);
    return true;
}

/* The devices on which that size is more than the reservation has. */
static account_list growing_accounts(const struct lease *lease, uint64_t size, struct arena *arena)
{
    account_list accounts = {0};

    for (const struct grant *share = lease->shares; share; share = share->next)
        if (size > share->size)
            *ARENA_APPEND(arena, accounts) = share->account;
    return accounts;
}

static bool revise(struct call *call, struct ticket *ticket)
{
    struct service *service = call->context;
    struct fault fault;
    struct lease *lease = find_resizable(service, call, &fault);

    if (lease) {
        ticket->demand.growing = lease;
        ticket->demand.parent = lease->parent;
        ticket->demand.owner = &lease->owner;
        ticket->demand.accounts = growing_accounts(lease, ticket->demand.size, &call->arena);
        if (ticket->demand.accounts.count > 0)
            return true;
    }
    if (!lease || !resize(service, call, lease, &fault))
        call_fail(call, &fault);
    return false;
}

static void grant(struct call *call, struct ticket *ticket, struct account *chosen)
{
    struct service *service = call->context;
    struct fault fault;

    (void)chosen;
    if (!resize(service, call, ledger_find(&service->ledger, ticket->demand.growing->id), &fault))
        call_fail(call, &fault);
}

bool handle_resize(struct service *service, struct call *call, struct fault *fault)
{
    const struct resize_request *request = call->request;

    if (request->size == 0)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "size");

    struct lease *lease = find_resizable(service, call, fault);
    if (!lease)
        return false;

    account_list growing = growing_accounts(lease, request->size, &call->arena);
    if (growing.count == 0)
        return resize(service, call, lease, fault);
    EACH (account, growing)
        if ((*account)->device && !caller_may_take(service, call, (*account)->device))
            return fail_about(fault, FAULT_PERMISSION_DENIED, NULL);
    if (service->config->admins_reserve && !lease->parent && !caller_is_admin(service, call))
        return fail_about(fault, FAULT_PERMISSION_DENIED, NULL);

    struct ticket *ticket = arena_calloc(&call->arena, 1, sizeof(*ticket));
    *ticket = (struct ticket){.demand.size = request->size, .revise = revise, .grant = grant};
    queue_add(service, call, ticket);
    return true;
}

bool handle_release(struct service *service, struct call *call, struct fault *fault)
{
    const struct release_request *request = call->request;
    struct lease *lease =
        find_meant(service, call, request->id, request->name, request->uid, fault);

    /* A record that stayed would bring the reservation back at the next start. */
    if (!lease || (!lease->children && !ledger_store_remove(&service->stored, lease, fault)))
        return false;
    ledger_end(&service->ledger, lease);
    service_changed(service);
    call_reply(call, NULL);
    return true;
}
