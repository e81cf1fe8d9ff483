#include "daemon/service/service.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/host/access.h"
#include "daemon/ledger/queue.h"
#include "daemon/ledger/reservation.h"
#include "daemon/ledger/restore.h"
#include "daemon/server/listener.h"
#include "daemon/service/discovery.h"
#include "daemon/service/host_memory.h"
#include "daemon/service/jobs.h"
#include "daemon/service/meter.h"
#include "daemon/service/reload.h"
#include "daemon/service/runtime_dir.h"
#include "daemon/service/watchers.h"

/* For the daemon's own files and helpers. */
#define OWN_DESCRIPTORS 128

void service_refresh(struct service *service)
{
    struct ledger *ledger = &service->ledger;

    ledger->now_ms = service_now(service);
    /* Whoever saw a process die, and then calls, must find its memory free. */
    if (processes_reap(&service->processes))
        meter_outdate(service);
    if (value_or(queue_next_tick(ledger), UINT64_MAX) > ledger->now_ms) {
        queue_run(ledger, ON_CHANGE);
        return;
    }
    meter_read_charges(service);
    meter_sample_for_waiters(service);
    queue_run(ledger, ON_TICK);
}

static void only_wake(uv_timer_t *)
{
}

/* The one place where a change, whatever made it, reaches all that depends on it. */
static void before_sleep(uv_prepare_t *prepare)
{
    struct service *service = prepare->data;
    struct ledger *ledger = &service->ledger;

    service_refresh(service);
    if (ledger->queue.needs_sample)
        meter_sample_for_waiters(service);
    if (!queue_is_paused(ledger))
        calls_resume(&service->awaiting_queue);
    discovery_rescan_if_due(service);
    watchers_follow(service);
    runtime_dir_mend_backup(service);

    uint64_t next = min_u64(value_or(ledger_next_expiry(ledger), UINT64_MAX),
                            value_or(queue_next_tick(ledger), UINT64_MAX));
    if (next == UINT64_MAX)
        uv_timer_stop(&service->alarm);
    else
        uv_timer_start(&service->alarm, only_wake, sub_capped(next, ledger->now_ms), 0);
}

static void on_death(uv_poll_t *poll, [[maybe_unused]] int status, [[maybe_unused]] int events)
{
    service_refresh(poll->data);
}

static void before_request(void *service)
{
    service_refresh(service);
}

static void on_refusal(void *context, uint64_t uid, const struct fault *fault)
{
    struct service *service = context;

    service->refusals[fault->kind]++;
    if ((fault->kind == FAULT_LIMIT_EXCEEDED || fault->kind == FAULT_SYSTEM_FAILURE) &&
        log_allows_client_line(service_now(service)))
        log_event(fault->kind == FAULT_SYSTEM_FAILURE ? LOG_ERR : LOG_NOTICE, "refused", nullptr,
                  "refused user %" PRIu64 ": %s", uid, fault->message);
}

static bool put_record(void *context, const struct snapshot *snapshot, struct fault *fault)
{
    return ledger_store_put(&((struct service *)context)->stored, *snapshot, fault);
}

static bool erase_record(void *context, uint64_t serial, const char *id, struct fault *fault)
{
    struct service *service = context;
    bool erased = ledger_store_remove(&service->stored, serial, id, fault);

    if (!erased && log_allows_client_line(service_now(service)))
        log_event(LOG_ERR, "ledger", nullptr, "%s", fault->message);
    return erased;
}

static void forget_process(void *context, struct process *process)
{
    processes_forget(&((struct service *)context)->processes, process);
}

static bool may_open(const struct device *device, const struct user *user)
{
    return nodes_admit(device->nodes, user->uid, user->groups);
}

static const struct ledger_io ledger_io = {
    .put = put_record,
    .erase = erase_record,
    .publish = job_publish,
    .read_charges = job_read_counters,
    .charged_by = job_read_row,
    .has_posted = job_has_posted,
    .close_files = job_close_files,
    .read_host = host_memory_read,
    .forget_process = forget_process,
    .parent_of = process_parent,
    .may_open = may_open,
};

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

static bool load_ledger(struct service *service, struct fault *fault)
{
    struct ledger *ledger = &service->ledger;

    *ledger = (struct ledger){.io = &ledger_io,
                              .context = service,
                              .quota = &service->quota,
                              .now_ms = service_now(service)};
    if (getrandom(&ledger->salt, sizeof(ledger->salt), 0) != sizeof(ledger->salt))
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot get random bytes");
    if (!processes_open(&service->processes, ledger, fault) ||
        !ledger_store_open(&service->stored, service->options.runtime_dir,
                           service->options.state_dir, fault) ||
        !ledger_store_load(&service->stored, &service->processes, fault))
        return false;
    restore_finish(ledger);
    return jobs_reopen(service, fault);
}

static void start_refreshing(struct service *service)
{
    service_timer_init(service, &service->alarm);
    uv_prepare_init(service->loop, &service->before_sleep);
    uv_poll_init(service->loop, &service->deaths, service->processes.epoll);
    service->before_sleep.data = service->deaths.data = service;
    uv_prepare_start(&service->before_sleep, before_sleep);
    uv_poll_start(&service->deaths, UV_READABLE, on_death);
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
    if (!runtime_dir_claim(service, fault) || !discovery_load_history(service, fault) ||
        !load_ledger(service, fault) || !start_serving(service, fault))
        return false;
    meter_start(service);
    runtime_dir_watch(service);
    watchers_start(service);
    discovery_start(service, reload_names);
    start_refreshing(service);
    return true;
}

bool service_stop(struct service *service)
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

    bool lost = runtime_dir_rescue(service);
    /* The next daemon may find no trace of a job, whose processes then learn that it has ended. */
    EACH_LINKED (job, service->ledger.jobs, hh.next)
        if (job->files)
            job_files_outdate(job->files);
    return !lost;
}
