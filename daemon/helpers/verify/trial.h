/*
 * One attempt to hold memory on a device. Each has a process of its own, since a failed allocation
 * can poison a context, and a bad address can crash the driver.
 */
#pragma once

#include "daemon/devices/observations.h"
#include "proto/fault.h"

struct trial_result {
    enum {
        TRIAL_NOT_STARTED, /* no context could be made, which says nothing about sizes */
        TRIAL_FAILED,
        TRIAL_PASSED,
    } outcome;
    struct fault fault;      /* why it did not pass */
    struct figures reported; /* the driver's two sizes */
    /* Known if it passed, and something measures the device: */
    maybe_u64 resident; /* how much more device memory was used once the buffers were written */
    maybe_u64 overhead; /* what the driver took beyond the buffers */
};

/* Holds `total` bytes at once, in buffers of at most `piece` bytes. */
struct trial_result trial_run(const struct proof_task *task, uint64_t total, uint64_t piece);
