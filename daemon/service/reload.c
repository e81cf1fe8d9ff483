#include "daemon/service/reload.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/config/reader.h"
#include "daemon/service/discovery.h"
#include "daemon/service/thread.h"

/* On another thread. It touches only the options, which never change, and its own results. */
static void read_config(void *context)
{
    struct service *service = context;

    service->reload.result = config_read(
        service->options.config, service->options.config_must_exist, &service->reload.fault);
}

static void adopt(struct service *service, struct config *config)
{
    struct config *old = service->config;

    service->config = config;
    log_event(LOG_INFO, "reload", nullptr, "reloaded %s", service->options.config);
    discovery_rebuild(service);
    config_free(old);
}

static void begin(struct service *service);

static void conclude_reload(struct service *service)
{
    struct reload *reload = &service->reload;

    if (reload->result)
        adopt(service, reload->result);
    else
        log_event(LOG_ERR, "reload-failed", nullptr, "%s (the policy is unchanged)",
                  reload->fault.message);
    sd_notify(false, "READY=1");
    while (reload->awaiting_this) {
        if (reload->result)
            call_reply(reload->awaiting_this, nullptr);
        else
            call_fail(reload->awaiting_this, &reload->fault);
    }
}

static void on_read(void *context)
{
    struct service *service = context;
    struct reload *reload = &service->reload;

    if (reload->asked_for)
        conclude_reload(service);
    else if (reload->result && reload->result->unknown_names < service->config->unknown_names)
        adopt(service, reload->result);
    else if (reload->result)
        config_free(reload->result);
    reload->reading = false;
    if (reload->wanted)
        begin(service);
}

static void begin(struct service *service)
{
    struct reload *reload = &service->reload;

    reload->reading = true;
    reload->asked_for = reload->wanted;
    reload->wanted = false;
    calls_move(&reload->awaiting_next, &reload->awaiting_this);
    if (reload->asked_for)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    reload->result = nullptr;
    if (!thread_run(service->loop, read_config, on_read, service, &reload->fault))
        on_read(service);
}

void reload_config(struct service *service, struct call *call)
{
    /* A read that has begun may have missed the caller's edit. */
    service->reload.wanted = true;
    if (call)
        call_park(call, &service->reload.awaiting_next);
    if (!service->reload.reading)
        begin(service);
}

void reload_names(struct service *service)
{
    if (!service->reload.reading)
        begin(service);
}
