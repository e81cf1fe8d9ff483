/* Points in time, in milliseconds of the monotonic clock. */
#pragma once

#include <time.h>

#include "proto/basics.h"

#define DEADLINE_NEVER UINT64_MAX

static inline uint64_t deadline_after(uint64_t milliseconds)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return add_capped((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000, milliseconds);
}

static inline uint64_t deadline_left(uint64_t deadline)
{
    return sub_capped(deadline, deadline_after(0));
}
