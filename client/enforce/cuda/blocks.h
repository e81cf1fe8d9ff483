/* Memory that is charged from one call to another, and that ends with its context. */
#pragma once

#include "client/enforce/cuda/job.h"

/* Carries a charge across the driver's call. With no budget, every step does nothing. */
struct block {
    const struct budget *budget;
    unsigned kind;
    uint64_t handle;
    struct budget_charge charge;
};

/* Before allocating in the current context. False if the job may not have it. */
bool block_charge(struct block *block, uint64_t size, bool managed);

/* After allocating. Returns `result`. */
CUresult block_allocated(struct block *block, CUresult result, unsigned kind, uint64_t handle);

/* Before freeing, since the driver may at once give the handle to another thread. */
void block_forget(struct block *block, unsigned kind, uint64_t handle);

/* After freeing. Returns `result`. */
CUresult block_freed(struct block *block, CUresult result);
