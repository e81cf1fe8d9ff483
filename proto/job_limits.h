/*
 * A job's allowance file: what the job may use. Only the daemon writes it; the job's processes map
 * it read-only, so a resize reaches them with no call. It outlives a restart of the daemon.
 */
#pragma once

#include <stdatomic.h>

#include "proto/basics.h"

#define JOB_LIMITS_VERSION 1
#define JOB_SLOTS 128
#define DEVICE_ID_SIZE 80

/* What sets a slot's heap_size, so that a refusal can name it. */
enum limit_bound {
    LIMIT_POLICY,
    LIMIT_RESERVATION,
    LIMIT_UNRESERVED, /* what others have not reserved */
    LIMIT_USER_CAP,
    LIMIT_ADMINS_ONLY, /* the site gives GPU memory only through reservations */
};

struct limit_slot {
    _Atomic uint64_t heap_size;
    _Atomic uint32_t alloc_share; /* the largest buffer's share of heap_size */
    _Atomic uint32_t bound;
    char device[DEVICE_ID_SIZE]; /* never changes once set; empty if the slot is unused */
};

struct job_limits {
    uint32_t version;
    /* The reservation is over, and every heap_size is 0. */
    _Atomic uint32_t ended;
    /* Differs from Attach's once that reply is out of date: the process attaches again. */
    _Atomic uint64_t epoch;
    struct limit_slot slots[JOB_SLOTS];
};

/* A card's own memory, which is where drivers have overhead, is handed out in pages of this size.
 */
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
