#include "daemon/service/meter.h"

#include "daemon/base/log.h"
#include "daemon/ledger/job.h"
#include "daemon/ledger/measurement.h"
#include "daemon/ledger/queue.h"
#include "daemon/service/host_memory.h"

static void tell_if_health_changed(struct meter *meter, const struct sample_reply *reply,
                                   const char *why)
{
    const struct sample *failed = nullptr;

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
        log_event(LOG_WARNING, "sampler", nullptr,
                  "the sampler %s; nothing is admitted on the GPUs that it measures", why);
    else
        log_event(LOG_NOTICE, "sampler", nullptr, "the sampler answers again");
}

static void on_round(void *context, const struct sample_reply *reply, const char *why)
{
    struct service *service = context;
    struct meter *meter = &service->meter;

    calls_resume(&meter->awaiting_this);
    calls_move(&meter->awaiting_next, &meter->awaiting_this);

    service->ledger.now_ms = service_now(service);
    processes_reap(&service->processes);
    EACH (device, service->table->devices)
        if (device_is_sampled(device))
            measurement_book(&service->ledger, device, sampler_find(&meter->sampler, device->id),
                             meter->sampler.asked_ms);
    meter->sampled_until_ms =
        (reply ? meter->sampler.asked_ms : service_now(service)) + SAMPLE_FRESH_MS;
    host_memory_read(service);
    tell_if_health_changed(meter, reply, why);
    queue_run(&service->ledger, ON_SAMPLE);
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

static void read_host_if_old(struct service *service)
{
    if (service_now(service) < service->meter.host_until_ms)
        return;
    service->meter.host_until_ms = service_now(service) + SAMPLE_FRESH_MS;
    host_memory_read(service);
}

void meter_read_charges(struct service *service)
{
    read_host_if_old(service);
    if (service_now(service) >= service->meter.read_until_ms) {
        service->meter.read_until_ms = service_now(service) + SAMPLE_FRESH_MS;
        EACH (device, service->table->devices)
            books_read_charges(device->books);
    }
}

static bool any_is_sampled(const struct service *service, const struct device *only)
{
    EACH (device, service->table->devices)
        if (books_need_sample(device->books) &&
            (!only || books_share_memory(device->books, only->books)))
            return true;
    return false;
}

bool meter_is_recent(const struct service *service, const struct device *device)
{
    return service_now(service) < service->meter.sampled_until_ms ||
           !any_is_sampled(service, device);
}

void meter_await(struct service *service, struct call *call)
{
    struct meter *meter = &service->meter;
    bool next_to_end = sampler_want(&meter->sampler) == meter->sampler.rounds_ended + 1;

    call->measured = true;
    call_park(call, next_to_end ? &meter->awaiting_this : &meter->awaiting_next);
}

bool meter_awaits_fresh(struct service *service, struct call *call, const struct device *device)
{
    if (!call->measured && any_is_sampled(service, device)) {
        meter_await(service, call);
        return true;
    }
    read_host_if_old(service);
    queue_run(&service->ledger, ON_CHANGE);
    return false;
}

bool meter_awaits_recent(struct service *service, struct call *call, const struct device *device)
{
    if (!call->measured && !meter_is_recent(service, device)) {
        meter_await(service, call);
        return true;
    }
    meter_read_charges(service);
    queue_run(&service->ledger, ON_CHANGE);
    return false;
}

void meter_sample_for_waiters(struct service *service)
{
    const struct sampler *sampler = &service->meter.sampler;

    if (service->ledger.queue.waiters && any_is_sampled(service, nullptr) &&
        sampler->rounds_begun == sampler->rounds_ended)
        sampler_want(&service->meter.sampler);
}

void meter_outdate(struct service *service)
{
    service->meter.sampled_until_ms = service->meter.host_until_ms = 0;
}
