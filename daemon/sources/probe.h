/* Probes one driver: untouched first, and then, if it may read variables, in every other trial. */
#pragma once

#include "daemon/devices/table.h"
#include "daemon/sources/helper.h"

struct probe;

struct probe_order {
    struct probe_result subject; /* its source, library and flags */
    const char *host_root;
    uint64_t timeout_ms;
    string_list (*list_busy)(void *context, struct arena *arena);
    void (*on_done)(void *context, struct probe *probe); /* called later, from the loop */
    void *context;
};

struct probe *probe_start(uv_loop_t *loop, const struct probe_order *order);

/* Whole once the probe is done. It lives as long as the probe. */
const struct probe_result *probe_result(const struct probe *probe);

/* Stops it if it still runs. Safe on nullptr. */
void probe_free(struct probe *probe);
