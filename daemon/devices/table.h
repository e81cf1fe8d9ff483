/* The device table: every device, with each driver's view of it and its policy. */
#pragma once

#include "daemon/devices/family.h"
#include "daemon/devices/rulebook.h"

/* One driver's devices, in each environment that it was probed in. */
struct probe_result {
    const char *source;
    const char *library;
    LIST_OF(struct probed_device) trials[N_TRIALS];
    string_list problems;
    string_list busy; /* the ids of devices that had a job when the probe began or ended */
    bool pending;     /* its first probe has not ended */
    bool is_nvml;     /* it is not an OpenCL driver */
    bool adds_none;   /* it adds views to other drivers' devices, but no device */
};

typedef LIST_OF(const struct probe_result *) probe_result_list;

/* A device as one driver shows it. */
struct driver_view {
    const struct probed_device *seen;
    const struct probe_result *probed;
    const struct driver_family *family;
    struct figures unlocked;
    struct figures narrow; /* unlocked, but asked for 32-bit pointers */
    bool obeys[N_VARIABLES];
    /* The probed device's identity, completed, and with what is doubtful taken out. */
    const char *uuid;
    const char *pci;
    bool partition;
    const struct driver_record *record; /* what is remembered about it; see history.h */
    bool provisional; /* it has its last version's figures, until the card is probed when idle */
};

enum source {
    SOURCE_LEDGER,
    SOURCE_HOST,
    SOURCE_NVML,
    SOURCE_AMDGPU,
    SOURCE_FDINFO
};

struct device {
    const char *id;
    string_list aliases; /* other names that it answers to */
    const char *uuid;
    const char *pci;
    LIST_OF(struct driver_view) views; /* the first one gives its name */
    uint64_t size;
    maybe_u64 physical_size;
    maybe_u64 gtt_size;
    maybe_u64 plug; /* see host_gpu */
    string_list nodes;
    /* Equal for devices that draw on the same memory, as MIG compute instances can; else nullptr.
     */
    const char *shared_memory;
    enum source source;
    bool in_fdinfo; /* its kernel driver may show what each process holds there */
    bool partition;
    bool unified_memory;
    bool drives_display;

    struct settings settings;  /* those that hold for everyone */
    struct rulebook *rulebook; /* the table's */
    bool *matches_rule;        /* for each of the config's */
    maybe_u64 host_memory_size;
    uint64_t heap_size; /* what all programs together may use */

    struct books *books; /* its side in the ledger */
};

struct table {
    struct arena arena;
    LIST_OF(struct device) devices; /* GPUs first, by address */
    struct rulebook rulebook;
    problem_list problems;
    bool complete;    /* no driver's first probe is still running */
    bool has_orphans; /* the kernel shows a GPU that no driver does */
    bool has_gpu;     /* to compute on, even if no driver shows it now; true while incomplete */
};

/* The table points into all of these, so it must be rebuilt before any is freed. */
struct table_inputs {
    probe_result_list results;
    const struct host *host;
    const struct config *config;
    const struct history *history;
};

void table_free(struct table *table);

/* By id, UUID or PCI address, as people and vendors' tools write them. */
struct device *table_find(const struct table *table, const char *name);

void table_add_problem(struct table *table, const char *source, const char *message);

const char *source_name(enum source source);

static inline const struct probed_device *device_seen(const struct device *device)
{
    return device->views.items[0].seen;
}

static inline bool device_is_cpu(const struct device *device)
{
    return same_text(device_seen(device)->type, "cpu");
}

/* Whether the sampler helper measures it. */
static inline bool device_is_sampled(const struct device *device)
{
    return device->source >= SOURCE_NVML;
}

static inline bool view_is_cuda(const struct driver_view *view)
{
    return view->probed->is_nvml;
}

/* A device's name without what NVIDIA's tools add to it. */
const char *plain_device_name(const char *name);
