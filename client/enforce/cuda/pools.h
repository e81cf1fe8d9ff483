/*
 * The driver's memory pools. A pool is charged what it has taken from the device, not what it has
 * handed out: it keeps freed memory, and nobody else can use that.
 */
#pragma once

#include "client/enforce/cuda/job.h"

/* The budget's charge(), except that the pools give up their idle memory before it refuses. */
bool charge_or_reclaim(const struct budget *budget, struct budget_charge *charge);

/* Charges nothing, but says whether memory that the driver will take unseen would fit now. */
bool would_fit(const struct budget *budget, CUdevice device, uint64_t size);

/* Refunds what the pools have given back by themselves, as they do when a stream is awaited. */
void pools_refresh(const struct budget *budget);

struct pool_request {
    CUdeviceptr *pointer;
    size_t size;
    CUmemoryPool pool;
    CUstream stream;
};

/* cuMemAllocFromPoolAsync within the budget, for a stream that is not being captured. */
CUresult pools_allocate(const struct budget *budget, const struct pool_request *request);
