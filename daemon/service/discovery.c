#include "daemon/service/discovery.h"

#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/devices/table_build.h"
#include "daemon/host/inventory.h"
#include "daemon/ledger/binding.h"
#include "daemon/ledger/queue.h"
#include "daemon/service/device_log.h"
#include "daemon/service/meter.h"
#include "daemon/store/history_store.h"

#define FIRST_WAIT_MS 2000

/* Drivers can come up well after us. The retries double from 1 s, and stop after four minutes. */
#define FIRST_RETRY_MS UINT64_C(1000)
#define RETRIES_MOST 8

/* Stores each record that has changed. A device whose record cannot be stored is still served. */
static void renew_records(struct discovery *discovery, struct table *table)
{
    EACH (device, table->devices)
        EACH (view, device->views) {
            struct fault fault;

            /* Look again: renewing an earlier view may have replaced this one's record. */
            view->record = history_find(&discovery->history, device, view);
            if (view->provisional || driver_record_is_fresh(&discovery->history, device, view))
                continue;

            struct driver_record fresh = driver_record_renew(&discovery->history, device, view);
            if (!driver_record_is_current(view))
                device_log_driver(device, &fresh, view->record && view->record->proof);
            view->record = history_put(&discovery->history, &fresh);
            if (!history_store_put(&discovery->proofs, view->record, &fault))
                log_event(LOG_WARNING, "proofs", device->id, "%s", fault.message);
        }
}

static void add_problems(struct table *table, problem_list problems)
{
    EACH (problem, problems)
        table_add_problem(table, problem->source, problem->message);
}

void discovery_rebuild(struct service *service)
{
    struct discovery *discovery = &service->discovery;
    struct arena arena = {};
    struct table_inputs inputs = {scanner_results(&discovery->scanner, &arena),
                                  &discovery->scanner.host, service->config, &discovery->history};
    struct table *old = service->table;

    service->table = table_build(&inputs);
    arena_free(&arena);
    add_problems(service->table, discovery->scanner.problems);
    add_problems(service->table, discovery->proofs.problems);
    add_problems(service->table, service->stored.store.problems);
    /* Until then, a version may seem to have been replaced, or a new card to have the old size. */
    if (!scanner_is_busy(&discovery->scanner))
        renew_records(discovery, service->table);
    ledger_bind(&service->ledger, service->table, service->config);
    device_log_table(old, service->table);
    table_free(old);
    sd_notifyf(false, "STATUS=%zu devices, %zu problems%s", service->table->devices.count,
               service->table->problems.count, service->table->complete ? "" : ", still probing");
    meter_outdate(service);
    service->ledger.now_ms = service_now(service);
    queue_run(&service->ledger, ON_CHANGE);
    if (service->table->complete) {
        uv_timer_stop(&discovery->first_wait);
        discovery->impatient = true;
        calls_resume(&discovery->awaiting_table);
        calls_resume(&discovery->awaiting_whole_table);
    }
}

static void scan(struct service *service, bool every_driver)
{
    uv_timer_stop(&service->discovery.retry);
    scanner_scan(&service->discovery.scanner, every_driver, service->config->probe_timeout_ms);
}

static void on_retry(uv_timer_t *timer)
{
    struct service *service = timer->data;

    /* At boot the directory server can be as late as a driver. */
    if (service->config->unknown_names > 0)
        service->discovery.find_names(service);
    scan(service, service->table->has_orphans);
}

static void begin_wanted_scan(struct service *service)
{
    struct discovery *discovery = &service->discovery;

    discovery->scan_wanted = false;
    calls_move(&discovery->awaiting_next_scan, &discovery->awaiting_this_scan);
    scan(service, true);
}

static void on_scan_change(void *context)
{
    struct service *service = context;
    struct discovery *discovery = &service->discovery;

    discovery_rebuild(service);
    if (scanner_is_busy(&discovery->scanner))
        return;
    while (discovery->awaiting_this_scan)
        call_reply(discovery->awaiting_this_scan, nullptr);

    bool doubts = scanner_has_doubts(&discovery->scanner) || service->table->has_orphans ||
                  service->config->unknown_names > 0;
    if (discovery->scan_wanted)
        begin_wanted_scan(service);
    else if (doubts && discovery->retries < RETRIES_MOST)
        uv_timer_start(&discovery->retry, on_retry, FIRST_RETRY_MS << discovery->retries++, 0);
}

void discovery_rescan(struct service *service, struct call *call)
{
    struct discovery *discovery = &service->discovery;

    /* A probe that is already running may have looked too early for this caller. */
    discovery->scan_wanted = true;
    if (call)
        call_park(call, &discovery->awaiting_next_scan);
    if (!scanner_is_busy(&discovery->scanner))
        begin_wanted_scan(service);
}

static bool is_busy(const struct books *books)
{
    EACH_LINKED (account, books->accounts, next)
        if (account->job->members)
            return true;
    return false;
}

static string_list list_busy(void *context, struct arena *arena)
{
    const struct ledger *ledger = &((struct service *)context)->ledger;
    string_list ids = {};

    EACH_LINKED (books, ledger->books, hh.next)
        if (is_busy(books))
            *ARENA_APPEND(arena, ids) = arena_strdup(arena, books->id);
    return ids;
}

void discovery_rescan_if_due(struct service *service)
{
    EACH (device, service->table->devices)
        EACH (view, device->views)
            if (view->provisional && !is_busy(device->books) &&
                !scanner_is_busy(&service->discovery.scanner)) {
                discovery_rescan(service, nullptr);
                return;
            }
}

static void on_hotplug(void *context)
{
    struct service *service = context;

    log_event(LOG_INFO, "hotplug", nullptr, "a GPU came or went; probing again");
    service->discovery.retries = 0;
    discovery_rescan(service, nullptr);
}

static void on_impatience(uv_timer_t *timer)
{
    struct service *service = timer->data;

    service->discovery.impatient = true;
    calls_resume(&service->discovery.awaiting_table);
}

bool discovery_is_awaited(const struct service *service)
{
    return !service->discovery.impatient;
}

bool discovery_load_history(struct service *service, struct fault *fault)
{
    struct history *history = &service->discovery.history;

    history->boot = host_boot_id(service->options.host_root, &history->arena);
    return history_store_open(&service->discovery.proofs, service->options.state_dir, history,
                              fault) ||
           fail(fault, FAULT_SYSTEM_FAILURE, "%s; choose another with --state-dir", fault->message);
}

void discovery_start(struct service *service, void (*find_names)(struct service *service))
{
    struct discovery *discovery = &service->discovery;

    discovery->find_names = find_names;
    service_timer_init(service, &discovery->first_wait);
    service_timer_init(service, &discovery->retry);
    uv_timer_start(&discovery->first_wait, on_impatience, FIRST_WAIT_MS, 0);
    discovery->scanner = (struct scanner){.loop = service->loop,
                                          .host_root = service->options.host_root,
                                          .on_change = on_scan_change,
                                          .list_busy = list_busy,
                                          .context = service};
    discovery->hotplug = (struct hotplug){.on_change = on_hotplug, .context = service};

    int error = hotplug_start(&discovery->hotplug, service->loop);
    if (error < 0)
        log_event(LOG_WARNING, "hotplug", nullptr,
                  "cannot watch for GPUs that come and go (%s); run gpumemctl rescan when one does",
                  strerror(-error));
    scan(service, true);
}

bool discovery_remember(struct service *service, const struct driver_record *record,
                        struct fault *fault)
{
    if (!history_store_put(&service->discovery.proofs, record, fault))
        return false;
    history_put(&service->discovery.history, record);
    discovery_rebuild(service);
    return true;
}
