/* Reserve, Resize and Release. */
#include "daemon/ledger/description.h"
#include "daemon/ledger/growth.h"
#include "daemon/ledger/membership.h"
#include "daemon/ledger/queue.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/lookup.h"

static void reply_with(struct call *call, const struct reservation *reservation)
{
    call_reply(call, &(struct reservation_reply){reservation_describe(reservation, &call->arena)});
}

static struct process *find_maker(struct request *request, struct fault *fault)
{
    struct call *call = request->context;
    struct service *service = call->context;

    return processes_watch_peer(&service->processes, call->peer, fault);
}

static void on_request_end(struct request *request, const struct reservation *reservation,
                           const struct fault *fault)
{
    if (reservation)
        reply_with(request->context, reservation);
    else
        call_fail(request->context, fault);
}

static void on_call_end(struct call *call)
{
    queue_withdraw(&((struct service *)call->context)->ledger, call->state);
}

static struct request *new_request(struct call *call)
{
    struct request *request = arena_calloc(&call->arena, 1, sizeof(*request));

    *request = (struct request){
        .asked = call->request,
        .caller = &call->peer->user,
        .owner = &call->peer->user,
        .arena = &call->arena,
        .context = call,
        .find_maker = find_maker,
        .on_end = on_request_end,
    };
    call->on_end = on_call_end;
    return call->state = request;
}

/* nullptr, which stands for all, unless it names just one. */
static const struct device *only_device(const struct service *service, string_list names)
{
    return names.count == 1 ? table_find(service->table, names.items[0]) : nullptr;
}

bool handle_reserve(struct service *service, struct call *call, struct fault *fault)
{
    const struct reserve_request *asked = call->request;
    struct request *request = call->state ? call->state : new_request(call);

    if (!request_is_valid(&service->ledger, request, fault))
        return false;
    if (value_or(asked->uid, request->owner->uid) != request->owner->uid) {
        struct user *owner = arena_calloc(&call->arena, 1, sizeof(*owner));

        owner->uid = asked->uid.value;
        request->owner = owner;
        lookup_groups(service, call, owner);
    } else if ((asked->wait_ms.value > 0 && queue_is_paused(&service->ledger)) ||
               !call_awaits_admission(service, call, only_device(service, asked->devices))) {
        request->member = peer_member(service, call->peer);
        queue_submit(&service->ledger, request);
    }
    return true;
}

/* By its id, or by its name among the caller's or that user's. A job in the pool has none. */
static struct job *find_meant(const struct service *service, const struct call *call,
                              struct release_request meant, struct reservation **reservation,
                              struct fault *fault)
{
    const struct ledger *ledger = &service->ledger;
    uint64_t caller = call->peer->user.uid, owner = value_or(meant.uid, caller);

    if (!meant.id == !meant.name) {
        fail_about(fault, FAULT_INVALID_PARAMETER, meant.id ? "name" : "id");
        return nullptr;
    }
    if (owner != caller && !quota_is_admin(ledger->quota, caller)) {
        fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
        return nullptr;
    }

    char *key = reservation_key(owner, meant.name, nullptr);
    *reservation = key ? reservation_find_key(ledger, key) : reservation_find(ledger, meant.id);
    free(key);
    return job_named_for(ledger,
                         meant.id       ? meant.id
                         : *reservation ? (*reservation)->id
                                        : "",
                         caller, fault);
}

bool handle_resize(struct service *service, struct call *call, struct fault *fault)
{
    const struct resize_request *asked = call->request;
    struct release_request meant = {asked->id, asked->name, asked->uid};
    struct reservation *reservation;

    if (asked->size == 0)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "size");
    if (!find_meant(service, call, meant, &reservation, fault))
        return false;
    if (!reservation)
        return fail(fault, FAULT_CONFLICT,
                    "this job reserved nothing, so there is nothing to resize");
    if (reservation_would_grow(reservation, asked->size) &&
        call_awaits_admission(service, call, nullptr))
        return true;
    if (!reservation_resize(reservation, asked->size, &call->peer->user, fault))
        return false;
    ledger_settle(&service->ledger);
    reply_with(call, reservation);
    return true;
}

bool handle_release(struct service *service, struct call *call, struct fault *fault)
{
    const struct release_request *asked = call->request;
    struct reservation *reservation;
    struct job *job = find_meant(service, call, *asked, &reservation, fault);

    if (job && !reservation && job->reservations)
        return fail(fault, FAULT_CONFLICT, "this job's process has reservations; release those");
    if (!job || !(reservation ? reservation_release(reservation, fault) : job_share(job, fault)))
        return false;
    ledger_settle(&service->ledger);
    call_reply(call, nullptr);
    return true;
}
