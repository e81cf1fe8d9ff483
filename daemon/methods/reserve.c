/* Reserve: checks the request, queues it, and books it when it fits. */
#include <stdio.h>

#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/placement.h"
#include "daemon/service/jobs.h"
#include "daemon/service/lookup.h"
#include "daemon/service/queue.h"
#include "proto/text.h"
#include "proto/units.h"

#define NAME_MOST 255

static bool is_label(const char *text)
{
    return !text || (text[0] && strlen(text) <= NAME_MOST && text_is_printable(text));
}

static const char *wrong_parameter(const struct reserve_request *request)
{
    if (request->size == 0)
        return "size";
    if (!is_label(request->name))
        return "name";
    if (!is_label(request->token))
        return "token";
    if (value_or(request->ttl_ms, 1) == 0)
        return "ttl_ms";
    return request->uid.value >= UINT32_MAX ? "uid" : NULL;
}

static bool check_request(const struct service *service, const struct call *call,
                          struct fault *fault)
{
    const struct reserve_request *request = call->request;
    const char *wrong = wrong_parameter(request);
    uint64_t most_ms = service->config->max_ttl_ms;

    if (wrong)
        return fail_about(fault, FAULT_INVALID_PARAMETER, wrong);
    if (caller_is_admin(service, call))
        return true;
    if (request->uid.known && request->uid.value != call->peer->user.uid)
        return fail_about(fault, FAULT_PERMISSION_DENIED, NULL);
    return !request->name || request->ttl_ms.value <= most_ms ||
           fail_limit(fault, "max_ttl", "a user's reservation may last %s at most",
                      format_duration(most_ms).text);
}

/* An elastic reservation has nothing to give, so one made inside it is at the top level. */
static bool find_parent(const struct service *service, const struct call *call,
                        struct ticket *ticket, struct fault *fault)
{
    const struct reserve_request *request = call->request;
    bool for_another = ticket->demand.owner->uid != call->peer->user.uid;
    struct lease *parent = for_another ? NULL : caller_scope(service, call);

    if (request->parent && !(parent && same_text(parent->id, request->parent))) {
        struct lease *named = caller_find_lease(service, call, request->parent, fault);

        if (!named)
            return false;
        parent = named->elastic ? parent : named;
    }
    if (!parent)
        return !service->config->admins_reserve || caller_is_admin(service, call) ||
               fail_about(fault, FAULT_PERMISSION_DENIED, NULL);
    if (lease_depth(parent) >= LEASE_MOST_DEPTH)
        return fail_limit(fault, "nesting", "reservations nest %d deep at most", LEASE_MOST_DEPTH);
    ticket->demand.parent = parent;
    snprintf(ticket->lease_id, sizeof(ticket->lease_id), "%s", parent->id);
    return true;
}

/* Whether asking again would have made just this reservation. */
static bool is_what_was_asked(const struct service *service, const struct lease *lease,
                              const struct reserve_request *request)
{
    size_t n_shares = 0;

    for (const struct grant *share = lease->shares; share; share = share->next, n_shares++)
        if (request->take_all ? share->size < request->size : share->size != request->size)
            return false;
    EACH (name, request->devices) {
        const struct device *device = table_find(service->table, *name);

        if (device && !lease_share(lease, device->account))
            return false;
    }
    return !request->devices.items || n_shares == request->devices.count;
}

/* Ends the call if the reservation that it names exists already. */
static bool answer_if_repeated(struct call *call, uint64_t uid)
{
    const struct service *service = call->context;
    const struct reserve_request *request = call->request;
    const struct lease *lease =
        ledger_find_own(&service->ledger, uid, request->name, request->token);
    struct fault fault;

    if (!lease)
        return false;
    if (is_what_was_asked(service, lease, request)) {
        reply_with_lease(service, call, lease);
    } else {
        fail(&fault, FAULT_CONFLICT,
             "\"%s\" already names a reservation of %s on %s; resize it, release it, or choose "
             "another name",
             request->name ? request->name : request->token, format_size(lease->shares->size).text,
             lease->shares->account->id);
        call_fail(call, &fault);
    }
    return true;
}

static bool find_parent_again(const struct service *service, struct ticket *ticket,
                              struct fault *fault)
{
    if (!ticket->lease_id[0])
        return true;
    ticket->demand.parent = ledger_find(&service->ledger, ticket->lease_id);
    return ticket->demand.parent || fail_about(fault, FAULT_NO_SUCH_RESERVATION, NULL);
}

/* Cards come, go and change their ids while a request waits. */
static bool place(const struct service *service, struct call *call, struct ticket *ticket,
                  struct fault *fault)
{
    if (ticket->placed_in_table == service->discovery.tables_built)
        return true;
    ticket->placed_in_table = service->discovery.tables_built;
    return placement_choose(service, call, &ticket->demand, fault);
}

static bool revise(struct call *call, struct ticket *ticket)
{
    const struct service *service = call->context;
    struct fault fault;

    if (answer_if_repeated(call, ticket->demand.owner->uid))
        return false;
    if (find_parent_again(service, ticket, &fault) && place(service, call, ticket, &fault))
        return true;
    call_fail(call, &fault);
    return false;
}

static maybe_u64 expiry_of(const struct service *service, const struct call *call)
{
    const struct reserve_request *request = call->request;

    if (!request->ttl_ms.known && (!request->name || caller_is_admin(service, call)))
        return UNKNOWN;
    return known(service_now(service) + value_or(request->ttl_ms, service->config->max_ttl_ms));
}

/* The maker of a nested reservation joins the parent, which is what makes the new one its home. */
static bool tie_to_caller(struct service *service, const struct call *call, struct lease *lease,
                          struct hold **in_parent, struct fault *fault)
{
    struct hold *hold;

    if (lease->parent &&
        !caller_hold_and_store(service, call, lease->parent, true, in_parent, fault))
        return false;
    if (service->jobs)
        job_outdate(caller_home(service, call));
    if (!caller_hold(service, call, lease, false, &hold, fault))
        return false;
    lease->maker = hold->holder;
    return true;
}

static void take_back(struct service *service, struct lease *lease, struct hold *in_parent)
{
    struct lease *parent = lease->parent;
    struct fault ignored;

    ledger_end(&service->ledger, lease);
    if (!in_parent)
        return;
    hold_remove(&service->ledger, in_parent);
    ledger_store_put(&service->stored, parent, &ignored);
}

static void grant(struct call *call, struct ticket *ticket, struct account *chosen)
{
    struct service *service = call->context;
    const struct reserve_request *request = call->request;
    struct lease_terms terms = {
        .name = request->name,
        .token = request->token,
        .owner = *ticket->demand.owner,
        .expires_ms = expiry_of(service, call),
        .parent = ticket->demand.parent ? ledger_find(&service->ledger, ticket->lease_id) : NULL,
    };
    struct fault fault;
    struct lease *lease = lease_open(service, terms, &fault);
    struct hold *in_parent = NULL;

    if (lease)
        admission_grant(&service->ledger, &ticket->demand, service->queue.pass, chosen, lease);
    if (lease && (lease->name || tie_to_caller(service, call, lease, &in_parent, &fault)) &&
        ledger_store_put(&service->stored, lease, &fault)) {
        service->granted++;
        service_changed(service);
        reply_with_lease(service, call, lease);
        return;
    }
    if (lease)
        take_back(service, lease, in_parent);
    call_fail(call, &fault);
}

static void submit(struct call *call)
{
    struct service *service = call->context;
    struct ticket *ticket = call->state;
    struct fault fault;

    if (answer_if_repeated(call, ticket->demand.owner->uid))
        return;
    if (find_parent(service, call, ticket, &fault))
        queue_add(service, call, ticket);
    else
        call_fail(call, &fault);
}

bool handle_reserve(struct service *service, struct call *call, struct fault *fault)
{
    const struct reserve_request *request = call->request;
    struct ticket *ticket = arena_calloc(&call->arena, 1, sizeof(*ticket));

    if (!check_request(service, call, fault))
        return false;
    *ticket = (struct ticket){
        .demand = {.owner = &call->peer->user,
                   .size = request->size,
                   .take_all = request->take_all},
        .wait_ms = request->wait_ms.value,
        .revise = revise,
        .grant = grant,
    };
    call->state = ticket;
    call->resume = submit;
    if (request->uid.known && request->uid.value != call->peer->user.uid) {
        struct user *owner = arena_calloc(&call->arena, 1, sizeof(*owner));

        owner->uid = request->uid.value;
        ticket->demand.owner = owner;
        lookup_groups(service, call, owner);
    } else {
        submit(call);
    }
    return true;
}
