/* Who uses what: GetCapacity, ListReservations, GetUse and GetStatistics. */
#include "daemon/ledger/description.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/meter.h"
#include "daemon/service/queue.h"
#include "daemon/service/watchers.h"

static void when_fresh(struct service *service, struct call *call, const struct device *device,
                       void (*answer)(struct call *call))
{
    meter_read_host(service);
    if (meter_is_fresh(service, device))
        answer(call);
    else
        meter_await(service, call, answer);
}

static void answer_capacity(struct call *call)
{
    struct service *service = call->context;
    const struct device_request *request = call->request;
    const struct device *device;
    struct fault fault;

    /* Found again, since the table may have changed while the call waited. */
    if (!find_device(service, request->device, &device, &fault)) {
        call_fail(call, &fault);
    } else if (call->envelope.more && !call->envelope.oneway) {
        watchers_add(service, call);
    } else {
        struct capacity_reply reply = capacity_report(service, device, &call->arena);

        call_reply(call, &reply);
    }
}

bool handle_get_capacity(struct service *service, struct call *call, struct fault *fault)
{
    const struct device_request *request = call->request;
    const struct device *device;

    if (!find_device(service, request->device, &device, fault))
        return false;
    when_fresh(service, call, device, answer_capacity);
    return true;
}

static void answer_reservations(struct call *call)
{
    const struct service *service = call->context;
    struct reservations_reply reply = {0};

    for (const struct lease *lease = service->ledger.leases; lease; lease = lease->by_id.next)
        *ARENA_APPEND(&call->arena, reply.reservations) =
            lease_describe(lease, service_now(service), &call->arena);
    call_reply(call, &reply);
}

bool handle_list_reservations(struct service *service, struct call *call, struct fault *fault)
{
    (void)fault;
    if (service->ledger.leases)
        when_fresh(service, call, NULL, answer_reservations);
    else
        answer_reservations(call);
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

static void answer_use(struct call *call)
{
    const struct service *service = call->context;
    struct use_reply reply = {0};

    EACH (device, service->table->devices)
        *ARENA_APPEND(&call->arena, reply.use) = (struct use){
            device->id, use_of(sampler_find(&service->meter.sampler, device->id), call->peer->pid)};
    call_reply(call, &reply);
}

bool handle_get_use(struct service *service, struct call *call, struct fault *fault)
{
    (void)fault;
    EACH (device, service->table->devices)
        if (device_is_sampled(device)) {
            meter_await(service, call, answer_use);
            return true;
        }
    answer_use(call);
    return true;
}

static struct waiter describe_waiter(const struct ticket *ticket, uint64_t now_ms,
                                     struct arena *arena)
{
    struct waiter waiter = {.uid = ticket->demand.owner->uid,
                            .size = ticket->demand.size,
                            .waited_ms = now_ms - ticket->arrived_ms};

    EACH (account, ticket->demand.accounts)
        *ARENA_APPEND(arena, waiter.devices) = (*account)->id;
    return waiter;
}

bool handle_get_statistics(struct service *service, struct call *call, struct fault *fault)
{
    static const enum fault_kind refusals[] = {FAULT_NOT_ENOUGH_MEMORY, FAULT_LIMIT_EXCEEDED,
                                               FAULT_PERMISSION_DENIED, FAULT_SYSTEM_FAILURE};
    struct statistics_reply reply = {.granted = service->granted};

    (void)fault;
    for (const struct call *waiting = service->queue.calls; waiting; waiting = waiting->next) {
        const struct ticket *ticket = waiting->state;

        if (ticket->wait_ms > 0)
            *ARENA_APPEND(&call->arena, reply.waiters) =
                describe_waiter(ticket, service_now(service), &call->arena);
    }
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        *ARENA_APPEND(&call->arena, reply.refusals) =
            (struct count){fault_name(refusals[i]), service->refusals[refusals[i]]};
    call_reply(call, &reply);
    return true;
}
