/* The job that this process belongs to, in CUDA's terms. */
#pragma once

#include "client/enforce/budget/budget.h"
#include "client/enforce/cuda/driver.h"
#include "proto/job_limits.h"

/* What the shim keeps in the budget's map, beside BUDGET_CUDA_POINTER. */
enum {
    KIND_ARRAY = BUDGET_CUDA_OTHER,
    KIND_POOL,
    KIND_GRAPH_POINTER, /* a size alone */
    KIND_PHYSICAL,
    KIND_MAPPING, /* a size, and as its owner the handle that is mapped */
    KIND_PRIMARY, /* by device; its owner is the primary context */
};

/*
 * Joins the job on first use. nullptr means that hooks pass calls straight on: there is no job, or
 * the driver itself will refuse them, as it does before cuInit and in a child forked after it.
 */
const struct budget *job_budget(void);

/* Only where job_budget() is not nullptr. */
unsigned job_view(CUdevice device);
