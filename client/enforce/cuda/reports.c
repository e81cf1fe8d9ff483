/* Shows the job's figures as the device's, so that frameworks size themselves by them. */
#include "client/enforce/cuda/pools.h"

static void narrow_total(const struct budget *budget, CUdevice device, size_t *total)
{
    struct budget_limits limits;

    budget->limits(job_view(device), &limits);
    *total = min_u64(*total, limits.heap_size);
}

/* In whole pages, so that all of it can be allocated. */
static void narrow_available(const struct budget *budget, CUdevice device, size_t *available)
{
    pools_refresh(budget);
    *available = min_u64(*available, budget->room(job_view(device)) / DEVICE_PAGE * DEVICE_PAGE);
}

CUresult cuDeviceTotalMem_v2(size_t *total, CUdevice device)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuDeviceTotalMem_v2(total, device);

    if (!budget || result != CUDA_SUCCESS)
        return result;
    budget_refresh(job_view(device));
    narrow_total(budget, device, total);
    return result;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuMemGetInfo_v2(available, total);
    CUdevice device;

    if (!budget || result != CUDA_SUCCESS || driver()->cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return result;
    if (available)
        narrow_available(budget, device, available);
    else
        budget_refresh(job_view(device));
    if (total)
        narrow_total(budget, device, total);
    return result;
}
