/* What the helpers and the kernel tell the daemon. Helpers send each record as a line of JSON. */
#pragma once

#include "proto/records.h"

/* One device as one driver shows it. All text is already clean. */
struct probed_device {
    const char *platform;
    const char *name;
    const char *vendor;
    uint64_t vendor_id;
    const char *version; /* the driver's */
    const char *type;    /* gpu, cpu, accelerator or other */
    const char *key;     /* see Driver.key */
    uint64_t ordinal;    /* see Driver.ordinal */
    const char *uuid;    /* lower case, 8-4-4-4-12; nullptr if missing or doubtful */
    const char *pci;     /* "0000:03:00.0"; "03:00.0" if the driver gives no domain; or nullptr */
    struct figures figures;
    uint64_t alignment;     /* of a buffer's base address, in bytes */
    uint64_t compute_units; /* 0 if unknown */
    bool unified_memory;
    bool svm;
    bool partition;
    /* Only NVML knows these. */
    maybe_u64 physical_size;
    bool drives_display;
    string_list nodes;
    const char *gpu_instance; /* of a MIG device: "0000:01:00.0/gi1"; otherwise nullptr */
};

/* A line from gpumem-probe, which sends each device as soon as it is read. */
struct probe_line {
    const struct probed_device *device;
    const char *problem; /* something failed; other devices may still follow */
    bool done;           /* the last line: without it, the helper crashed */
};

/* A display controller or accelerator on the PCI bus, as sysfs shows it. */
struct host_gpu {
    const char *pci;
    uint64_t vendor_id;
    const char *kernel_driver; /* nullptr if none is bound */
    maybe_u64 plug;            /* differs each time that a card is plugged in, within one boot */
    maybe_u64 vram_size;
    maybe_u64 gtt_size;
    maybe_u64 kfd_rank; /* its first place among KFD's GPU nodes, whose order ROCr keeps */
    bool drives_display;
    string_list nodes;
};

static inline bool host_gpu_is_passed_through(const struct host_gpu *gpu)
{
    return same_text(gpu->kernel_driver, "vfio-pci"); /* to a virtual machine */
}

struct host {
    LIST_OF(struct host_gpu) gpus; /* in address order */
    maybe_u64 memory_size;
};

#define FDINFO_PARTIAL "fdinfo-partial"

/* A device to measure. */
struct sample_target {
    const char *device;
    const char *source; /* nvml, amdgpu, fdinfo or host */
    const char *uuid;
    const char *pci;
    bool partition;
    uint64_t size;
};

struct process_use {
    uint64_t pid;
    uint64_t used;
};

struct sample {
    const char *device;
    const char *source;  /* the target's, or FDINFO_PARTIAL if some processes could not be read */
    maybe_u64 free;      /* unknown if the source failed */
    const char *problem; /* why it failed */
    bool computing;      /* some process has a compute context on it; a desktop does not count */
    LIST_OF(struct process_use) processes; /* each process once */
};

/* gpumem-sampler answers each request line with a reply line, and leaves at end of input. */
struct sample_request {
    const char *host_root; /* what /sys and /proc stand under; empty for the real ones */
    LIST_OF(struct sample_target) targets;
};

struct sample_reply {
    LIST_OF(struct sample) samples; /* one for each target, in order */
};

/* gpumem-verify's one argument. */
struct proof_task {
    const char *host_root;
    const char *library;
    const char *platform;
    const char *key;
    uint64_t ordinal;
    uint64_t most_buffer; /* try no buffer above this, */
    uint64_t most_total;  /* and hold no more than this at once */
    const struct sample_target
        *target; /* how to watch for spills; nullptr if nothing measures it */
};

/* A line from gpumem-verify. One with a proof or a problem is the last. */
struct proof_line {
    const char *progress;
    const struct proof *proof;
    const char *problem;
};

extern const struct codec_type probe_line_type, sample_request_type, sample_reply_type,
    proof_task_type, proof_line_type;
