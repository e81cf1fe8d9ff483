/*
 * Virtual memory management. Physical memory lasts until its handle is released and all its
 * mappings are gone, so each of those is a reference. An imported handle is unknown, and free.
 */
#include <pthread.h>

#include "client/enforce/cuda/pools.h"

/* Keeps a handle that the driver has just freed from being booked anew before it is refunded. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, uint64_t flags)
{
    const struct budget *budget = job_budget();

    if (!budget || !properties || properties->location_type != CU_MEM_LOCATION_TYPE_DEVICE)
        return driver()->cuMemCreate(handle, size, properties, flags);

    struct budget_charge charge = {.views = budget_only(job_view(properties->location_id)),
                                   .size = size};

    if (!charge_or_reclaim(budget, &charge))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = driver()->cuMemCreate(handle, size, properties, flags);

    pthread_mutex_lock(&lock);
    if (result == CUDA_SUCCESS)
        budget->remember(KIND_PHYSICAL, *handle, &charge);
    else
        budget->refund(&charge);
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuMemRetainAllocationHandle(handle, address);

    if (budget && result == CUDA_SUCCESS)
        budget->retain(KIND_PHYSICAL, *handle);
    return result;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, uint64_t flags)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuMemMap(pointer, size, offset, handle, flags);

    if (budget && result == CUDA_SUCCESS) {
        budget->retain(KIND_PHYSICAL, handle);
        budget->remember(KIND_MAPPING, pointer,
                         &(struct budget_charge){.size = size, .owner = handle});
    }
    return result;
}

static void drop(const struct budget *budget, CUmemGenericAllocationHandle handle)
{
    if (budget->release(KIND_PHYSICAL, handle))
        budget->settle(KIND_PHYSICAL, handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    const struct budget *budget = job_budget();

    if (!budget)
        return driver()->cuMemRelease(handle);
    pthread_mutex_lock(&lock);

    CUresult result = driver()->cuMemRelease(handle);

    if (result == CUDA_SUCCESS)
        drop(budget, handle);
    pthread_mutex_unlock(&lock);
    return result;
}

/* One call may cover several mappings, and gaps between them. */
static void drop_mappings(const struct budget *budget, CUdeviceptr start, CUdeviceptr end)
{
    while (start < end) {
        struct budget_charge mapping;
        bool mapped = budget->forget(KIND_MAPPING, start, &mapping);

        if (mapped)
            drop(budget, mapping.owner);
        start += mapped ? mapping.size : DEVICE_PAGE;
    }
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t size)
{
    const struct budget *budget = job_budget();

    if (!budget)
        return driver()->cuMemUnmap(pointer, size);
    pthread_mutex_lock(&lock);

    CUresult result = driver()->cuMemUnmap(pointer, size);

    if (result == CUDA_SUCCESS)
        drop_mappings(budget, pointer, pointer + size);
    pthread_mutex_unlock(&lock);
    return result;
}
