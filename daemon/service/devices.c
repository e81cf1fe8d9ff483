#include "daemon/service/devices.h"

#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/service/jobs.h"
#include "daemon/service/meter.h"
#include "daemon/service/news.h"
#include "daemon/service/reload.h"
#include "daemon/store/history_store.h"

#define FIRST_WAIT_MS 2000

/* Drivers can come up well after us. The retries double from 1 s, and stop after four minutes. */
#define FIRST_RETRY_MS UINT64_C(1000)
#define RETRIES_MOST 8

/* Notes each card or driver version that is new. One that cannot be stored is still served. */
static void renew_memos(struct devices *devices, struct table *table)
{
    EACH (card, table->cards)
        EACH (view, card->views) {
            struct fault fault;

            /* The memo that it had in mind may just have gone to another view. */
            view->memo = history_find(&devices->history, card, view);
            if (memo_is_current(view))
                continue;

            struct memo fresh = memo_renew(&devices->history, card, view);
            bool voids_proof = view->memo && view->memo->proof;
            view->memo = history_put(&devices->history, &fresh);
            news_of_driver(card, view->memo, voids_proof);
            if (!history_store_put(&devices->proofs, view->memo, &fault))
                log_event(LOG_WARNING, "proofs", card->id, "%s", fault.message);
        }
}

static void add_problems(struct table *table, problem_list problems)
{
    EACH (problem, problems)
        table_add_problem(table, problem->source, problem->message);
}

void devices_rebuild(struct service *service)
{
    struct devices *devices = &service->devices;
    struct arena arena = {0};
    struct table_inputs inputs = {scanner_surveys(&devices->scanner, &arena),
                                  &devices->scanner.host, service->config, &devices->history};
    struct table *old = service->table;

    service->table = table_build(&inputs);
    arena_free(&arena);
    devices->tables_built++;
    EACH (card, service->table->cards)
        devices->has_shown_gpu |= !card_is_cpu(card);
    add_problems(service->table, devices->scanner.problems);
    add_problems(service->table, devices->proofs.problems);
    add_problems(service->table, service->stored.store.problems);
    /* Until then, a version that is still being probed would seem to have been replaced. */
    if (service->table->complete)
        renew_memos(devices, service->table);
    ledger_bind(&service->ledger, service->table);
    news_of_table(old, service->table);
    table_free(old);
    sd_notifyf(false, "STATUS=%zu devices, %zu problems%s", service->table->cards.count,
               service->table->problems.count, service->table->complete ? "" : ", still probing");
    meter_outdate(service);
    service_changed(service);
    jobs_outdate_all(service);
    if (service->table->complete) {
        uv_timer_stop(&devices->first_wait);
        devices->impatient = true;
        calls_resume(&devices->awaiting_table);
        calls_resume(&devices->awaiting_whole_table);
    }
}

static void scan(struct service *service, bool every_driver)
{
    uv_timer_stop(&service->devices.retry);
    scanner_scan(&service->devices.scanner, every_driver, service->config->probe_timeout_ms);
}

static void on_retry(uv_timer_t *timer)
{
    struct service *service = timer->data;

    /* At boot the directory server can be as late as a driver. */
    if (service->config->unknown_accounts.count > 0)
        reload_accounts(service);
    scan(service, service->table->has_orphans);
}

static void begin_wanted_scan(struct service *service)
{
    struct devices *devices = &service->devices;

    devices->scan_wanted = false;
    calls_move(&devices->awaiting_next_scan, &devices->awaiting_this_scan);
    scan(service, true);
}

static void on_scan_change(void *context)
{
    struct service *service = context;
    struct devices *devices = &service->devices;

    devices_rebuild(service);
    if (scanner_is_busy(&devices->scanner))
        return;
    while (devices->awaiting_this_scan)
        call_reply(devices->awaiting_this_scan, NULL);

    bool doubts = scanner_has_doubts(&devices->scanner) || service->table->has_orphans ||
                  service->config->unknown_accounts.count > 0;
    if (devices->scan_wanted)
        begin_wanted_scan(service);
    else if (doubts && devices->retries < RETRIES_MOST)
        uv_timer_start(&devices->retry, on_retry, FIRST_RETRY_MS << devices->retries++, 0);
}

void devices_rescan(struct service *service, struct call *call)
{
    struct devices *devices = &service->devices;

    /* A probe that is already running may have looked too early for this caller. */
    devices->scan_wanted = true;
    if (call)
        call_park(call, &devices->awaiting_next_scan);
    if (!scanner_is_busy(&devices->scanner))
        begin_wanted_scan(service);
}

static void on_hotplug(void *context)
{
    struct service *service = context;

    log_event(LOG_INFO, "hotplug", NULL, "a GPU came or went; probing again");
    service->devices.retries = 0;
    devices_rescan(service, NULL);
}

static void on_impatience(uv_timer_t *timer)
{
    struct service *service = timer->data;

    service->devices.impatient = true;
    calls_resume(&service->devices.awaiting_table);
}

bool devices_are_awaited(const struct service *service)
{
    return !service->devices.impatient;
}

bool devices_load_history(struct service *service, struct fault *fault)
{
    return history_store_open(&service->devices.proofs, service->options.state_dir,
                              &service->devices.history, fault) ||
           fail(fault, FAULT_SYSTEM_FAILURE, "%s; choose another with --state-dir", fault->message);
}

void devices_start(struct service *service)
{
    struct devices *devices = &service->devices;

    service_timer_init(service, &devices->first_wait);
    service_timer_init(service, &devices->retry);
    uv_timer_start(&devices->first_wait, on_impatience, FIRST_WAIT_MS, 0);
    devices->scanner = (struct scanner){.loop = service->loop,
                                        .host_root = service->options.host_root,
                                        .on_change = on_scan_change,
                                        .context = service};
    devices->hotplug = (struct hotplug){.on_change = on_hotplug, .context = service};

    int error = hotplug_start(&devices->hotplug, service->loop);
    if (error < 0)
        log_event(LOG_WARNING, "hotplug", NULL,
                  "cannot watch for GPUs that come and go (%s); run gpumemctl rescan when one does",
                  strerror(-error));
    scan(service, true);
}

bool devices_remember(struct service *service, const struct memo *memo, struct fault *fault)
{
    if (!history_store_put(&service->devices.proofs, memo, fault))
        return false;
    history_put(&service->devices.history, memo);
    devices_rebuild(service);
    return true;
}
