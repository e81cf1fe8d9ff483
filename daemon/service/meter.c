#include "daemon/service/meter.h"

#include "daemon/base/log.h"
#include "daemon/host/inventory.h"
#include "daemon/service/jobs.h"
#include "daemon/service/queue.h"
#include "daemon/service/watchers.h"

/* Use that belongs to nobody stays in other_use, which errs toward less available. */
static void attribute(struct ledger *ledger, const struct account *account,
                      const struct process_use *use)
{
    struct ancestry ancestry = {.pid = use->pid};

    for (const struct holder *holder; (holder = ancestry_next(&ancestry, ledger));) {
        const struct lease *home = holder_home(holder);

        if (home &&
            holders_book_use(home, holder, account, min_u64(use->used, account->device->size)))
            return;
    }
}

static void book(struct service *service, const struct device *device, const struct sample *sample)
{
    struct account *account = device->account;
    struct measurement *measurement = &account->measurement;

    *measurement = (struct measurement){
        .source = sample && same_text(sample->source, "fdinfo-partial")
                      ? "fdinfo-partial"
                      : source_name(device->source),
        .failed = !sample || !sample->free.known,
        .taken_ms = service->meter.sampler.asked_ms,
    };
    /* Overruns that were last seen stay booked until the source says otherwise. */
    if (measurement->failed)
        return;
    measurement->free = sample->free.value;
    measurement->computing = sample->computing;
    account_forget_use(account);
    EACH (use, sample->processes) {
        measurement->listed = add_capped(measurement->listed, use->used);
        attribute(&service->ledger, account, use);
    }
}

static void tell_if_health_changed(struct meter *meter, const struct sample_reply *reply,
                                   const char *why)
{
    const struct sample *failed = NULL;

    if (reply)
        EACH (sample, reply->samples)
            failed = sample->free.known ? failed : sample;
    if (meter->failing == (failed || !reply))
        return;
    meter->failing = !meter->failing;
    if (failed)
        log_event(LOG_WARNING, "sampler", failed->device, "%s; nothing is admitted on it",
                  failed->problem ? failed->problem : "its use cannot be measured");
    else if (!reply)
        log_event(LOG_WARNING, "sampler", NULL, "the sampler %s; nothing is admitted on GPUs", why);
    else
        log_event(LOG_NOTICE, "sampler", NULL, "the sampler answers again");
}

static void on_round(void *context, const struct sample_reply *reply, const char *why)
{
    struct service *service = context;
    struct meter *meter = &service->meter;

    calls_resume(&meter->awaiting_this);
    calls_move(&meter->awaiting_next, &meter->awaiting_this);

    service_reap(service);
    EACH (device, service->table->devices)
        if (device_is_sampled(device))
            book(service, device, sampler_find(&meter->sampler, device->id));
    meter->sampled_until_ms =
        (reply ? meter->sampler.asked_ms : service_now(service)) + SAMPLE_FRESH_MS;
    tell_if_health_changed(meter, reply, why);
    meter_read_host(service);
    queue_run(service, true);
    watchers_wake(service);
}

void meter_start(struct service *service)
{
    service->meter.sampler = (struct sampler){
        .host_root = service->options.host_root,
        .privileged_socket = xasprintf("%s/sampler.sock", service->options.runtime_dir),
        .table = (const struct table *const *)&service->table,
        .on_round = on_round,
        .context = service,
    };
    sampler_start(&service->meter.sampler, service->loop);
}

void meter_read_host(struct service *service)
{
    uint64_t now = service_now(service);
    bool some = false;

    if (now < service->meter.host_until_ms)
        return;
    service->meter.host_until_ms = now + SAMPLE_FRESH_MS;
    EACH (device, service->table->devices)
        if (!device_is_sampled(device)) {
            account_forget_use(device->account);
            device->account->measurement = (struct measurement){.taken_ms = now};
            some = true;
        }
    if (!some)
        return;
    jobs_book_counters(service);
    service->ledger.host_available = host_memory_available(service->options.host_root);
}

bool meter_is_fresh(const struct service *service, const struct device *device)
{
    if (service_now(service) < service->meter.sampled_until_ms)
        return true;
    EACH (each, service->table->devices)
        if (device_is_sampled(each) && (!device || each == device))
            return false;
    return true;
}

void meter_await(struct service *service, struct call *call, void (*resume)(struct call *call))
{
    struct meter *meter = &service->meter;
    bool next_to_end = sampler_want(&meter->sampler) == meter->sampler.rounds_ended + 1;

    call->resume = resume;
    call_park(call, next_to_end ? &meter->awaiting_this : &meter->awaiting_next);
}

void meter_outdate(struct service *service)
{
    service->meter.sampled_until_ms = service->meter.host_until_ms = 0;
}
