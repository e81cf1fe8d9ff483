/* Who uses what: GetCapacity, ListReservations, GetUse and GetStatistics. */
#include "daemon/ledger/description.h"
#include "daemon/ledger/queue.h"
#include "daemon/ledger/reservation.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/meter.h"
#include "daemon/service/watchers.h"

bool handle_get_capacity(struct service *service, struct call *call, struct fault *fault)
{
    const struct device_request *request = call->request;
    const struct device *device;

    if (!find_device(service->table, request->device, &device, fault))
        return false;
    if (meter_awaits_recent(service, call, device))
        return true;

    const struct reservation *scope = member_scope(peer_member(service, call->peer));
    if (scope)
        job_read_charges(scope->job);
    if (call->envelope.more && !call->envelope.oneway) {
        watchers_add(service, call, scope);
        return true;
    }

    struct capacity_reply reply =
        capacity_report(service, device, &call->peer->user, scope, &call->arena);
    call_reply(call, &reply);
    return true;
}

bool handle_list_reservations(struct service *service, struct call *call, struct fault *)
{
    if (service->ledger.jobs && meter_awaits_recent(service, call, nullptr))
        return true;
    EACH_LINKED (job, service->ledger.jobs, hh.next)
        job_read_charges(job);
    ledger_settle(&service->ledger);

    struct reservations_reply reply = ledger_describe(&service->ledger, &call->arena);
    call_reply(call, &reply);
    return true;
}

/* Not being listed is not proof of no use: the source may number processes in another namespace. */
static maybe_u64 use_of(const struct sample *sample, uint64_t pid)
{
    if (sample && sample->free.known)
        EACH (use, sample->processes)
            if (use->pid == pid)
                return known(use->used);
    return UNKNOWN;
}

bool handle_get_use(struct service *service, struct call *call, struct fault *)
{
    struct use_reply reply = {};

    if (meter_awaits_fresh(service, call, nullptr))
        return true;
    EACH (device, service->table->devices)
        *ARENA_APPEND(&call->arena, reply.use) = (struct use){
            device->id, use_of(sampler_find(&service->meter.sampler, device->id), call->peer->pid)};
    call_reply(call, &reply);
    return true;
}

static struct waiter describe_waiter(const struct request *request, uint64_t now_ms,
                                     struct arena *arena)
{
    struct waiter waiter = {.uid = request->owner->uid,
                            .size = request->demand.size,
                            .waited_ms = now_ms - request->arrived_ms};

    EACH (books, request->demand.devices)
        *ARENA_APPEND(arena, waiter.devices) = (*books)->id;
    return waiter;
}

bool handle_get_statistics(struct service *service, struct call *call, struct fault *)
{
    static const enum fault_kind refusals[] = {FAULT_NOT_ENOUGH_MEMORY, FAULT_LIMIT_EXCEEDED,
                                               FAULT_PERMISSION_DENIED, FAULT_SYSTEM_FAILURE};
    struct statistics_reply reply = {.granted = service->ledger.n_granted};

    EACH_LINKED (request, service->ledger.queue.waiters, next)
        *ARENA_APPEND(&call->arena, reply.waiters) =
            describe_waiter(request, service_now(service), &call->arena);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        *ARENA_APPEND(&call->arena, reply.refusals) =
            (struct count){fault_name(refusals[i]), service->refusals[refusals[i]]};
    call_reply(call, &reply);
    return true;
}
