#include "daemon/service/queue.h"

#include "daemon/service/meter.h"

/* Programs that we do not manage free their memory without telling us. */
#define POLL_MS 100

static bool needs_sample(const struct demand *demand)
{
    EACH (account, demand->accounts)
        if ((*account)->device && device_is_sampled((*account)->device))
            return true;
    return false;
}

static void on_timer(uv_timer_t *timer)
{
    struct service *service = timer->data;

    queue_run(service, false);
    for (const struct call *call = service->queue.calls; call; call = call->next)
        if (((const struct ticket *)call->state)->round > 0) {
            sampler_want(&service->meter.sampler);
            return;
        }
}

/* Words cost more than judging, so a request gets them only as it leaves, not in every pass. */
static void refuse(struct service *service, struct call *call, const struct ticket *ticket)
{
    struct account *chosen;
    struct fault fault;

    admission_judge(&service->ledger, &ticket->demand, service->queue.pass, &chosen, &fault);
    call_fail(call, &fault);
}

/* A driver that is still being probed may yet show a larger card, or one that is missing. */
static bool awaits_a_probe(const struct service *service, const struct demand *demand)
{
    bool lacks_a_device = false;

    EACH (account, demand->accounts)
        lacks_a_device |= !(*account)->device;
    return !service->table->complete && (demand->any_one || lacks_a_device);
}

static void refuse_as_early(struct call *call)
{
    struct fault fault;

    fail_about(&fault, FAULT_NOT_READY, NULL);
    call_fail(call, &fault);
}

static void judge(struct service *service, struct call *call, bool just_sampled)
{
    struct ticket *ticket = call->state;
    uint64_t pass = service->queue.pass;
    struct account *chosen;

    if (!ticket->revise(call, ticket))
        return;
    if (ticket->round == 0 && needs_sample(&ticket->demand))
        ticket->round = sampler_want(&service->meter.sampler);

    enum judgement judgement =
        admission_judge(&service->ledger, &ticket->demand, pass, &chosen, NULL);
    bool fresh = ticket->round == 0 ||
                 (just_sampled && service->meter.sampler.rounds_ended >= ticket->round);
    bool out_of_time = service_now(service) - ticket->arrived_ms >= ticket->wait_ms;
    bool early = judgement == JUDGED_NEVER && awaits_a_probe(service, &ticket->demand);

    if (judgement == JUDGED_FITS && fresh)
        ticket->grant(call, ticket, chosen);
    else if (early && out_of_time)
        refuse_as_early(call);
    else if ((judgement == JUDGED_NEVER && !early) || (fresh && out_of_time))
        refuse(service, call, ticket);
    else
        admission_earmark(&service->ledger, &ticket->demand, pass);
}

static void schedule(struct service *service)
{
    uv_timer_t *timer = &service->queue.timer;
    uint64_t delay = POLL_MS;

    for (const struct call *call = service->queue.calls; call; call = call->next) {
        const struct ticket *ticket = call->state;
        uint64_t left = sub_capped(ticket->arrived_ms + ticket->wait_ms, service_now(service));

        /* One that is out of time is only waiting for its sample. */
        delay = left > 0 ? min_u64(delay, left) : delay;
    }
    /* Only ever brought forward, so that a stream of requests cannot put the poll off. */
    if (!service->queue.calls)
        uv_timer_stop(timer);
    else if (!uv_is_active((uv_handle_t *)timer) || delay < uv_timer_get_due_in(timer))
        uv_timer_start(timer, on_timer, delay, 0);
}

void queue_run(struct service *service, bool just_sampled)
{
    struct call *call, *next;

    meter_read_host(service);
    service->queue.pass++;
    service->queue.running = true;
    DL_FOREACH_SAFE (service->queue.calls, call, next)
        judge(service, call, just_sampled);
    service->queue.running = false;
    schedule(service);
}

void queue_wake(struct service *service)
{
    if (service->queue.calls && !service->queue.running)
        uv_timer_start(&service->queue.timer, on_timer, 0, 0);
}

static void on_leave(struct call *call)
{
    struct service *service = call->context;

    quota_refund(&service->quota, call->peer->user.uid, RESOURCE_WAITERS, 1);
    queue_wake(service);
}

void queue_add(struct service *service, struct call *call, struct ticket *ticket)
{
    uint64_t uid = call->peer->user.uid;
    struct fault fault;

    if (ticket->wait_ms > 0) {
        if (!quota_allows(&service->quota, uid, RESOURCE_WAITERS, 1, &fault)) {
            call_fail(call, &fault);
            return;
        }
        quota_charge(&service->quota, uid, RESOURCE_WAITERS, 1);
        call->on_end = on_leave;
    }
    ticket->arrived_ms = service_now(service);
    call->state = ticket;
    call_park(call, &service->queue.calls);
    queue_run(service, false);
}

void queue_start(struct service *service)
{
    service_timer_init(service, &service->queue.timer);
}
