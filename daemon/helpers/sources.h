/* The places where a device's use can be read. */
#pragma once

#include "daemon/helpers/drm_client.h"
#include "daemon/helpers/sample.h"
#include "daemon/host/kfd.h"
#include "proto/fault.h"

struct held_client {
    uint64_t pid;
    struct drm_client client;
};

typedef LIST_OF(struct held_client) client_list;

/* What the targets of one request share. */
struct round {
    const char *root;
    struct arena *arena;
    /* /proc is read once, for the first target that needs it. */
    bool scanned;
    bool partial;
    client_list clients; /* by id, then pid */
    /* So are KFD's lists. */
    bool kfd_listed;
    kfd_gpu_list kfd_gpus;
    string_list kfd_pids;
};

typedef bool source_reader(struct round *round, const struct sample_target *target,
                           struct sample *sample, struct fault *fault);

source_reader read_nvml, read_amdgpu, read_fdinfo;
