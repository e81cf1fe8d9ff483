/* A context takes hundreds of MiB for itself, and frees its blocks when it ends. */
#include "client/enforce/cuda/pools.h"

struct creation {
    const struct budget *budget;
    struct view_set views;
};

static bool begin(struct creation *creation, CUdevice device)
{
    int unused;

    creation->budget = job_budget();
    /* The driver has its own error for a device that does not exist. */
    if (!creation->budget ||
        driver()->cuDeviceGetAttribute(&unused, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)) {
        creation->budget = nullptr;
        return true;
    }
    creation->views = budget_only(job_view(device));
    return creation->budget->begin_context(&creation->views);
}

/* False if the context turned out larger than there was room for. */
static bool may_stay(const struct creation *creation, CUresult result)
{
    return !creation->budget || creation->budget->end_context(&creation->views) ||
           result != CUDA_SUCCESS;
}

static CUresult created(const struct creation *creation, CUresult result, const CUcontext *context)
{
    if (may_stay(creation, result))
        return result;
    cuCtxDestroy_v2(*context);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    struct creation creation;

    if (!begin(&creation, device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return created(&creation, driver()->cuCtxCreate_v2(context, flags, device), context);
}

CUresult cuCtxCreate_v3(CUcontext *context, void *affinities, int count, unsigned flags,
                        CUdevice device)
{
    struct creation creation;

    if (!begin(&creation, device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return created(&creation, driver()->cuCtxCreate_v3(context, affinities, count, flags, device),
                   context);
}

CUresult cuCtxCreate_v4(CUcontext *context, void *parameters, unsigned flags, CUdevice device)
{
    struct creation creation;

    if (!begin(&creation, device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return created(&creation, driver()->cuCtxCreate_v4(context, parameters, flags, device),
                   context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuCtxDestroy_v2(context);

    if (budget && result == CUDA_SUCCESS)
        budget->refund_owned((uintptr_t)context);
    return result;
}

static bool primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;

    driver()->cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    const struct budget *budget = job_budget();
    struct creation creation = {};

    if (!primary_is_active(device) && !begin(&creation, device))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = driver()->cuDevicePrimaryCtxRetain(context, device);

    if (budget && result == CUDA_SUCCESS)
        budget->remember(KIND_PRIMARY, device,
                         &(struct budget_charge){.owner = (uintptr_t)*context});
    if (may_stay(&creation, result))
        return result;
    cuDevicePrimaryCtxRelease_v2(device);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* After a call that may have ended the primary context. */
static CUresult primary_left(CUdevice device, CUresult result)
{
    const struct budget *budget = job_budget();
    struct budget_charge primary;

    if (budget && result == CUDA_SUCCESS && !primary_is_active(device) &&
        budget->forget(KIND_PRIMARY, device, &primary))
        budget->refund_owned(primary.owner);
    return result;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return primary_left(device, driver()->cuDevicePrimaryCtxRelease(device));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return primary_left(device, driver()->cuDevicePrimaryCtxRelease_v2(device));
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    return primary_left(device, driver()->cuDevicePrimaryCtxReset(device));
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    return primary_left(device, driver()->cuDevicePrimaryCtxReset_v2(device));
}

/* The bytes of device memory that one unit of a limit takes. */
static uint64_t weight_of(int limit, CUdevice device)
{
    int processors = 0, threads = 0;

    if (limit != CU_LIMIT_STACK_SIZE)
        return limit == CU_LIMIT_PRINTF_FIFO_SIZE || limit == CU_LIMIT_MALLOC_HEAP_SIZE;
    driver()->cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    driver()->cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                                   device);
    return (uint64_t)processors * threads;
}

CUresult cuCtxSetLimit(int limit, size_t value)
{
    const struct budget *budget = job_budget();
    CUdevice device;
    size_t old;

    if (!budget || driver()->cuCtxGetDevice(&device) != CUDA_SUCCESS ||
        driver()->cuCtxGetLimit(&old, limit) != CUDA_SUCCESS)
        return driver()->cuCtxSetLimit(limit, value);
    if (!would_fit(budget, device, mul_capped(sub_capped(value, old), weight_of(limit, device))))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = driver()->cuCtxSetLimit(limit, value);

    budget->measure();
    return result;
}
