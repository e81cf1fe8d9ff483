/* Keeps the latest probe result of every installed driver, probing them side by side. */
#pragma once

#include "daemon/sources/probe.h"

struct scanned_driver {
    struct probe_result subject; /* an empty, pending result, used until there is a real one */
    struct probe *result;
    struct probe *running;
};

struct scanner {
    uv_loop_t *loop;
    const char *host_root;
    /* Something changed. What the old table points to is freed only after this returns. */
    void (*on_change)(void *context);
    /* The ids of the devices that have a running job, allocated in the arena. */
    string_list (*list_busy)(void *context, struct arena *arena);
    void *context;

    struct arena arena;
    struct host host;
    problem_list problems; /* with the installation, not with a driver */
    LIST_OF(struct scanned_driver) drivers;
};

/* Looks for drivers and GPUs again, and probes each driver or only those that showed nothing. */
void scanner_scan(struct scanner *scanner, bool every_driver, uint64_t timeout_ms);

bool scanner_is_busy(const struct scanner *scanner);

/* Whether some driver failed or showed nothing, as one does before its kernel half is loaded. */
bool scanner_has_doubts(const struct scanner *scanner);

probe_result_list scanner_results(const struct scanner *scanner, struct arena *arena);

/* Kills the probes that still run. */
void scanner_stop(struct scanner *scanner);
