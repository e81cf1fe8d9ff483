/* Effective limits: the least of what the driver grants, the policy and the job's limit. */
#pragma once

#include "daemon/devices/policy.h"

/* What is known about the process that asks. */
struct program {
    bool untouched;          /* it runs without the environment that we hand out */
    bool narrow_environment; /* that environment asks for 32-bit pointers */
    bool small_program;      /* its size_t has 32 bits */
};

enum bound {
    BOUND_DRIVER,
    BOUND_PROOF,
    BOUND_32_BITS,
    BOUND_POLICY,
    BOUND_JOB,
    BOUND_OVERHEAD
};

struct bounded {
    uint64_t size;
    enum bound by;
};

struct effective {
    struct bounded heap;
    struct bounded max_alloc;
    maybe_u64 max_svm_alloc;
    uint64_t address_bits;
    uint64_t overhead;
};

/* Device memory that the driver takes for a context: proved, or else estimated. */
uint64_t limits_overhead(const struct device *device, const struct driver_view *view);

/* What the driver allows at that pointer width, before any policy on sizes. */
struct effective limits_of_driver(const struct device *device, const struct driver_view *view,
                                  const struct policy *policy, struct program program);

struct effective limits_of_view(const struct device *device, const struct driver_view *view,
                                const struct policy *policy, struct program program,
                                maybe_u64 job_limit);

/* The least over the card's drivers, or over those of one platform. False if it has none. */
bool limits_of_device(const struct device *device, const char *platform,
                      const struct policy *policy, struct program program, maybe_u64 job_limit,
                      struct limits *limits);

/* What all programs together may use, through the driver that gives most. */
uint64_t limits_device_heap(const struct device *device);
