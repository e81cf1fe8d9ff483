#include "client/enforce/cuda/blocks.h"

#include <stdatomic.h>

#include "client/enforce/cuda/pools.h"
#include "client/enforce/nvidia_padding.h"

/* Freeing a small block may or may not release its page, so measure after this much of it. */
#define UNSURE_REFUNDS (64 * MIB)

/*
 * The driver serves a small block from a page that it has, in two microseconds. Likewise up to a
 * page of what small blocks paid is kept when they are freed, and the next ones draw on that.
 */
static _Atomic uint64_t credits[BUDGET_VIEWS];

/* False if the charge is not for a small block, or the credit would run out or pass a page. */
static bool change_credit(const struct budget_charge *charge, int sign)
{
    if (!nvidia_shares_pages(charge->size) || charge->unmeasured)
        return false;

    _Atomic uint64_t *credit = &credits[budget_first(&charge->views)];
    uint64_t change = sign * (charge->size + charge->padding), before = *credit;

    return before + change <= DEVICE_PAGE &&
           atomic_compare_exchange_strong(credit, &before, before + change);
}

bool block_charge(struct block *block, uint64_t size, bool managed)
{
    CUcontext context;
    CUdevice device;

    block->budget = job_budget();
    if (!block->budget || driver()->cuCtxGetCurrent(&context) != CUDA_SUCCESS ||
        driver()->cuCtxGetDevice(&device) != CUDA_SUCCESS) {
        block->budget = nullptr;
        return true;
    }
    block->charge = (struct budget_charge){
        .views = budget_only(job_view(device)),
        .size = size,
        .padding = nvidia_padding(size),
        .owner = (uintptr_t)context,
        .unmeasured = managed,
    };
    return change_credit(&block->charge, -1) || charge_or_reclaim(block->budget, &block->charge);
}

CUresult block_allocated(struct block *block, CUresult result, unsigned kind, uint64_t handle)
{
    if (block->budget && result == CUDA_SUCCESS)
        block->budget->remember(kind, handle, &block->charge);
    else if (block->budget)
        block->budget->refund(&block->charge);
    return result;
}

void block_forget(struct block *block, unsigned kind, uint64_t handle)
{
    const struct budget *budget = job_budget();

    block->budget = budget && budget->forget(kind, handle, &block->charge) ? budget : nullptr;
    block->kind = kind;
    block->handle = handle;
}

CUresult block_freed(struct block *block, CUresult result)
{
    static thread_local uint64_t unsure;

    if (!block->budget)
        return result;
    if (result != CUDA_SUCCESS) {
        block->budget->remember(block->kind, block->handle, &block->charge);
        return result;
    }
    if (!change_credit(&block->charge, +1))
        block->budget->refund(&block->charge);
    if (nvidia_shares_pages(block->charge.size))
        unsure += block->charge.size;
    if (unsure >= UNSURE_REFUNDS) {
        unsure = 0;
        block->budget->measure();
    }
    return result;
}

static CUresult pointer_allocated(struct block *block, CUresult result, const CUdeviceptr *pointer)
{
    return block_allocated(block, result, BUDGET_CUDA_POINTER, result ? 0 : *pointer);
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size)
{
    struct block block;

    if (!block_charge(&block, size, false))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return pointer_allocated(&block, driver()->cuMemAlloc_v2(pointer, size), pointer);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags)
{
    struct block block;

    if (!block_charge(&block, size, true))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return pointer_allocated(&block, driver()->cuMemAllocManaged(pointer, size, flags), pointer);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                            unsigned element_size)
{
    uint64_t row = add_capped(width, padding_to(width, NVIDIA_ALIGNMENT));
    struct block block;

    if (!block_charge(&block, mul_capped(row, height), false))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return pointer_allocated(
        &block, driver()->cuMemAllocPitch_v2(pointer, pitch, width, height, element_size), pointer);
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    struct block block;

    block_forget(&block, BUDGET_CUDA_POINTER, pointer);
    return block_freed(&block, driver()->cuMemFree_v2(pointer));
}
