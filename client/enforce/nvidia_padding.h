/* How NVIDIA's driver rounds an allocation, for CUDA and OpenCL alike. */
#pragma once

#include "proto/job_limits.h"

/* Of blocks that share a page, and of a pitch. */
#define NVIDIA_ALIGNMENT 512

/* `unit` is a power of two. */
static inline uint64_t padding_to(uint64_t size, uint64_t unit)
{
    return -size & (unit - 1);
}

/* A larger block gets whole pages of its own. */
static inline bool nvidia_shares_pages(uint64_t size)
{
    return size <= DEVICE_PAGE / 2;
}

static inline uint64_t nvidia_padding(uint64_t size)
{
    return padding_to(size, nvidia_shares_pages(size) ? NVIDIA_ALIGNMENT : DEVICE_PAGE);
}
