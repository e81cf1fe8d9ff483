/*
 * Stream-ordered allocation. It draws on a pool, unless the stream is being captured: then the
 * graph takes the memory when it is launched, where nothing can refuse it. So the capture is
 * refused if what it has live would not fit, and the memory counts once it is measured.
 */
#include "client/enforce/cuda/blocks.h"
#include "client/enforce/cuda/pools.h"

/* This thread's latest capture. */
static thread_local struct {
    uint64_t id;
    uint64_t live;
} capture;

static CUstream per_thread(CUstream stream)
{
    return stream ? stream : CU_STREAM_PER_THREAD;
}

static CUresult device_of(CUstream stream, CUdevice *device)
{
    CUcontext own, current;
    CUresult result = driver()->cuStreamGetCtx(stream, &own);

    if (result != CUDA_SUCCESS)
        return result;
    if (driver()->cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == own)
        return driver()->cuCtxGetDevice(device);
    if ((result = driver()->cuCtxPushCurrent_v2(own)) != CUDA_SUCCESS)
        return result;
    result = driver()->cuCtxGetDevice(device);
    driver()->cuCtxPopCurrent_v2(&own);
    return result;
}

static CUresult allocate_in_graph(const struct budget *budget, const struct pool_request *request,
                                  CUdevice device, uint64_t id)
{
    struct budget_charge node = {.size = request->size};
    uint64_t live = add_capped(capture.id == id ? capture.live : 0, node.size);
    uint64_t shared = 0; /* graphs reuse each other's memory */

    driver()->cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &shared);
    if (!would_fit(budget, device, sub_capped(live, shared)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = driver()->cuMemAllocFromPoolAsync(request->pointer, request->size,
                                                        request->pool, request->stream);

    if (result == CUDA_SUCCESS) {
        capture.id = id;
        capture.live = live;
        budget->remember(KIND_GRAPH_POINTER, *request->pointer, &node);
    }
    return result;
}

/* With no pool, from the current one of the stream's device. */
static CUresult allocate(const struct budget *budget, struct pool_request request)
{
    CUdevice device;
    uint64_t id;
    int status;
    CUresult result = device_of(request.stream, &device);

    if (result == CUDA_SUCCESS && !request.pool)
        result = driver()->cuDeviceGetMemPool(&request.pool, device);
    if (result == CUDA_SUCCESS)
        result = driver()->cuStreamGetCaptureInfo(request.stream, &status, &id);
    if (result != CUDA_SUCCESS)
        return result;
    return status == CU_STREAM_CAPTURE_STATUS_NONE
               ? pools_allocate(budget, &request)
               : allocate_in_graph(budget, &request, device, id);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream)
{
    const struct budget *budget = job_budget();

    if (!budget)
        return driver()->cuMemAllocAsync(pointer, size, stream);
    return allocate(budget, (struct pool_request){pointer, size, nullptr, stream});
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    const struct budget *budget = job_budget();

    if (!budget || !pool)
        return driver()->cuMemAllocFromPoolAsync(pointer, size, pool, stream);
    return allocate(budget, (struct pool_request){pointer, size, pool, stream});
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    const struct budget *budget = job_budget();
    struct budget_charge node;
    struct block block;

    if (budget && capture.live && budget->forget(KIND_GRAPH_POINTER, pointer, &node))
        capture.live = sub_capped(capture.live, node.size);
    block_forget(&block, BUDGET_CUDA_POINTER, pointer);

    CUresult result = block_freed(&block, driver()->cuMemFreeAsync(pointer, stream));

    /* It came from cuMemAlloc, and stays on the device until the stream is awaited. */
    if (block.budget)
        block.budget->measure();
    return result;
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t size, CUstream stream)
{
    return cuMemAllocAsync(pointer, size, per_thread(stream));
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t size, CUmemoryPool pool,
                                      CUstream stream)
{
    return cuMemAllocFromPoolAsync(pointer, size, pool, per_thread(stream));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream)
{
    return cuMemFreeAsync(pointer, per_thread(stream));
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuDeviceGraphMemTrim(device);

    if (budget)
        budget->measure();
    return result;
}
