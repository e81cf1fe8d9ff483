#include "daemon/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/ledger/snapshot.h"
#include "daemon/server/listener.h"
#include "daemon/service/discovery.h"
#include "daemon/service/jobs.h"
#include "daemon/service/meter.h"
#include "daemon/service/queue.h"
#include "daemon/service/watchers.h"

/* For the daemon's own files and helpers. */
#define OWN_DESCRIPTORS 128

static void on_expiry(uv_timer_t *timer)
{
    struct service *service = timer->data;

    ledger_expire(&service->ledger, service_now(service));
    service_changed(service);
}

void service_changed(struct service *service)
{
    maybe_u64 next_expiry = ledger_next_expiry(&service->ledger);

    if (next_expiry.known)
        uv_timer_start(&service->expiry, on_expiry,
                       sub_capped(next_expiry.value, service_now(service)), 0);
    else
        uv_timer_stop(&service->expiry);
    jobs_refresh(service);
    queue_wake(service);
    watchers_wake(service);
}

void service_reap(struct service *service)
{
    if (!processes_reap(&service->processes))
        return;
    meter_outdate(service);
    service_changed(service);
}

static void on_death(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    service_reap(poll->data);
}

/* Whoever saw a holder die, and then calls, must find its memory free. */
static void before_request(void *service)
{
    service_reap(service);
}

static void on_refusal(void *context, uint64_t uid, const struct fault *fault)
{
    struct service *service = context;

    service->refusals[fault->kind]++;
    if ((fault->kind == FAULT_LIMIT_EXCEEDED || fault->kind == FAULT_SYSTEM_FAILURE) &&
        log_allows_client_line(service_now(service)))
        log_event(fault->kind == FAULT_SYSTEM_FAILURE ? LOG_ERR : LOG_NOTICE, "refused", NULL,
                  "refused user %" PRIu64 ": %s", uid, fault->message);
}

static void on_lease_end(void *context, struct lease *lease)
{
    struct service *service = context;
    struct fault fault;

    if (!ledger_store_remove(&service->stored, lease, &fault) &&
        log_allows_client_line(service_now(service)))
        log_event(LOG_ERR, "ledger", NULL, "%s", fault.message);
    if (lease->job)
        meter_outdate(service);
    job_end(service, lease);
}

static void on_holder_end(void *context, struct holder *holder)
{
    struct service *service = context;

    processes_forget(&service->processes, holder);
}

static void share_out_descriptors(struct quota *quota)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    quota->descriptors = limit.rlim_cur - min_u64(OWN_DESCRIPTORS, limit.rlim_cur / 2);
    quota->own_uid = geteuid();
}

/* The lock lasts as long as the process, so its descriptor is never closed. */
static bool claim_runtime_dir(const char *path, struct fault *fault)
{
    int fd = directory_open(path, 0755, fault);

    if (fd < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "%s; choose another with --runtime-dir",
                    fault->message);

    /* Not the directory itself, which any user could open and lock first. */
    int lock = openat(fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool locked = lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0;
    int error = errno;
    close(fd);
    if (locked)
        return true;
    return error == EWOULDBLOCK
               ? fail(fault, FAULT_SYSTEM_FAILURE, "another gpumemd is already running in %s", path)
               : fail(fault, FAULT_SYSTEM_FAILURE,
                      "cannot write in %s: %s; choose another with --runtime-dir", path,
                      strerror(error));
}

static bool load_ledger(struct service *service, struct fault *fault)
{
    service->ledger = (struct ledger){.quota = &service->quota,
                                      .on_lease_end = on_lease_end,
                                      .on_holder_end = on_holder_end,
                                      .context = service};
    if (!processes_open(&service->processes, &service->ledger, fault) ||
        !ledger_store_open(&service->stored, service->options.runtime_dir, &service->processes,
                           fault) ||
        !jobs_start(service, fault))
        return false;
    snapshot_end_abandoned(&service->ledger);
    ledger_expire(&service->ledger, service_now(service));
    service_timer_init(service, &service->expiry);
    uv_poll_init(service->loop, &service->deaths, service->processes.epoll);
    service->deaths.data = service;
    uv_poll_start(&service->deaths, UV_READABLE, on_death);
    return true;
}

static bool start_serving(struct service *service, struct fault *fault)
{
    char *path = xasprintf("%s/" SOCKET_NAME, service->options.runtime_dir);
    bool own;
    int listener = listener_open(path, &own, fault);

    if (listener >= 0 && own)
        service->own_socket = path;
    else
        free(path);
    if (listener < 0)
        return false;
    service->server = (struct server){.quota = &service->quota,
                                      .before_request = before_request,
                                      .on_call = service->dispatch,
                                      .on_refusal = on_refusal,
                                      .context = service};
    server_start(&service->server, service->loop, listener);
    return true;
}

bool service_start(struct service *service, struct fault *fault)
{
    share_out_descriptors(&service->quota);
    if (!claim_runtime_dir(service->options.runtime_dir, fault) || !load_ledger(service, fault) ||
        !discovery_load_history(service, fault) || !start_serving(service, fault))
        return false;
    meter_start(service);
    queue_start(service);
    watchers_start(service);
    discovery_start(service);
    return true;
}

void service_stop(struct service *service)
{
    struct fault fault;

    if (service->own_socket)
        unlink(service->own_socket);
    if (service->verifying) {
        fail(&fault, FAULT_SYSTEM_FAILURE, "the daemon is stopping");
        call_fail(service->verifying, &fault);
    }
    scanner_stop(&service->discovery.scanner);
    sampler_stop(&service->meter.sampler);
}
