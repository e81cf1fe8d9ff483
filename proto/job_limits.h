/*
 * A job's limits file: what its processes may charge without asking. Only the daemon writes it;
 * they map it read-only, so a resize reaches them with no call. It outlives a restart of the
 * daemon.
 */
#pragma once

#include <stdatomic.h>

#include "proto/basics.h"

#define JOB_LIMITS_VERSION 1
#define JOB_SLOTS 128
#define DEVICE_ID_SIZE 80

/* What sets a job's limit on a device. The numbers are stored, so a new one comes last. */
enum limit_bound {
    LIMIT_POLICY,
    LIMIT_RESERVATION, /* in the file, the only one that asking the daemon cannot raise */
    LIMIT_POOL,
    LIMIT_USER_CAP,
    LIMIT_ADMINS_ONLY,
    LIMIT_RESERVATION_LEFT,
    LIMIT_NO_ACCESS,
    LIMIT_UNMEASURED,
};

/* It reads well before "is 10 GiB". */
static inline const char *limit_bound_text(enum limit_bound bound)
{
    switch (bound) {
    case LIMIT_RESERVATION:
        return "the job's reservation";
    case LIMIT_RESERVATION_LEFT:
        return "the job's reservation, less what others hold of it,";
    case LIMIT_POOL:
        return "the memory that others have neither reserved nor used";
    case LIMIT_USER_CAP:
        return "what is left of the user's cap";
    case LIMIT_ADMINS_ONLY:
        return "what this site gives without a reservation";
    case LIMIT_NO_ACCESS:
        return "what a user who may not open the device gets";
    case LIMIT_UNMEASURED:
        return "what is sure to be there while the device's use cannot be measured";
    default:
        return "the policy's heap_size";
    }
}

struct limit_slot {
    _Atomic uint64_t limit;
    _Atomic uint32_t alloc_share; /* the largest buffer's share of the job's heap */
    _Atomic uint32_t bound;
    char device[DEVICE_ID_SIZE]; /* never changes once set; empty if the slot is unused */
};

struct job_limits {
    uint32_t version;
    /* The job's last reservation is over, and every limit is 0. */
    _Atomic uint32_t ended;
    /* Differs from Attach's once that reply is out of date: the process attaches again. */
    _Atomic uint64_t epoch;
    struct limit_slot slots[JOB_SLOTS];
};

/* A card's own memory, where drivers have overhead, is handed out in pages of this size. */
#define DEVICE_PAGE (2 * MIB)

/* What is left for buffers in a heap of which the driver takes `overhead`. */
static inline uint64_t room_for_buffers(uint64_t heap_size, uint64_t overhead)
{
    return overhead ? sub_capped(heap_size, overhead) / DEVICE_PAGE * DEVICE_PAGE : heap_size;
}

/* The largest buffer that works in a heap of which the driver takes `overhead`. */
static inline uint64_t largest_buffer(uint64_t heap_size, uint64_t alloc_share, uint64_t overhead,
                                      uint64_t driver_most)
{
    uint64_t by_policy = share_of(heap_size, alloc_share);

    return min_u64(min_u64(by_policy, driver_most), room_for_buffers(heap_size, overhead));
}
