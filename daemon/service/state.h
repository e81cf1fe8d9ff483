/* The running daemon: the table and the ledger, with the sources, stores and server around it. */
#pragma once

#include "daemon/devices/history.h"
#include "daemon/server/server.h"
#include "daemon/sources/hotplug.h"
#include "daemon/sources/sampler.h"
#include "daemon/sources/scanner.h"
#include "daemon/store/job_files.h"
#include "daemon/store/ledger_store.h"

struct service;

struct options {
    const char *config;
    bool config_must_exist;
    const char *runtime_dir;
    const char *state_dir;
    const char *host_root;
};

/* Each part below belongs to the file of its name. */

struct discovery {
    struct scanner scanner;
    struct hotplug hotplug;
    struct history history;
    struct store proofs;
    uv_timer_t first_wait;
    uv_timer_t retry;
    unsigned retries;
    void (*find_names)(struct service *service);
    bool impatient;   /* queries no longer wait for the first probe */
    bool scan_wanted; /* another scan must follow this one */
    struct call *awaiting_table;
    struct call *awaiting_whole_table; /* however long it takes */
    struct call *awaiting_this_scan;
    struct call *awaiting_next_scan;
};

struct reload {
    bool reading;
    bool wanted;
    bool asked_for; /* this read was */
    struct config *result;
    struct fault fault;
    struct call *awaiting_this;
    struct call *awaiting_next;
};

struct meter {
    struct sampler sampler;
    uint64_t sampled_until_ms; /* when the sampled figures go stale, */
    uint64_t host_until_ms;    /* those of host memory, */
    uint64_t read_until_ms;    /* and jobs' charges */
    uint64_t host_before;      /* what was available before the fall in ledger.maybe_touched */
    bool failing;
    struct call *awaiting_this;
    struct call *awaiting_next;
};

struct watchers {
    struct call *calls;
    uint64_t changes_seen; /* the ledger's count */
    uv_timer_t push;
    uv_timer_t tick;
};

struct service {
    struct options options;
    void (*dispatch)(struct call *call);
    uv_loop_t *loop;
    struct config *config;
    struct table *table;
    struct quota quota;
    struct ledger ledger;

    struct server server;
    char *own_socket; /* its path, unless it is systemd's */
    struct ledger_store stored;
    struct processes processes;
    uv_poll_t deaths;
    uv_prepare_t before_sleep;
    uv_timer_t alarm;
    int lock;
    struct job_folders job_folders;
    uv_fs_event_t runtime_watch;
    uv_timer_t backup_retry;
    struct call *awaiting_queue; /* while it is paused */

    struct discovery discovery;
    struct reload reload;
    struct meter meter;
    struct watchers watchers;
    struct call *verifying;

    size_t lookups; /* of users' groups, in flight on other threads */
    uint64_t refusals[FAULT_KINDS];
};

static inline uint64_t service_now(const struct service *service)
{
    return uv_now(service->loop);
}

static inline void service_timer_init(struct service *service, uv_timer_t *timer)
{
    uv_timer_init(service->loop, timer);
    timer->data = service;
}
