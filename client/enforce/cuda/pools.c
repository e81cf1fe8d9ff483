#include "client/enforce/cuda/pools.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/enforce/nvidia_padding.h"

/* A pool grows in steps of this size. */
#define POOL_STEP (32 * MIB)

struct cuda_pool {
    CUmemoryPool handle;
    bool on_device;
    unsigned view;
    struct budget_charge taken;
    struct cuda_pool *next;
};

/* Held from before an allocation until its growth is booked, and never while waiting for a GPU. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static struct cuda_pool *pools;

/* Our own calls would invalidate a stream capture in any thread, unless its mode is relaxed. */
#define UNCAPTURED(call)                                    \
    do {                                                    \
        int mode = CU_STREAM_CAPTURE_MODE_RELAXED;          \
        driver()->cuThreadExchangeStreamCaptureMode(&mode); \
        driver()->call;                                     \
        driver()->cuThreadExchangeStreamCaptureMode(&mode); \
    } while (0)

static uint64_t figure_of(const struct cuda_pool *pool, int attribute)
{
    uint64_t value = 0;

    UNCAPTURED(cuMemPoolGetAttribute(pool->handle, attribute, &value));
    return value;
}

/* Books what the pool has now, of which `paid` is newly charged. True if that was enough. */
static bool follow(const struct budget *budget, struct cuda_pool *pool, uint64_t paid)
{
    uint64_t size = figure_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    uint64_t before = pool->taken.size, charged = before + paid;

    if (size == before && !paid)
        return true;

    struct budget_charge difference = pool->taken;

    budget->forget(KIND_POOL, (uintptr_t)pool->handle, &difference);
    difference.size = max_u64(size, charged) - min_u64(size, charged);
    (size > charged ? budget->force : budget->refund)(&difference);
    pool->taken.size = size;
    budget->remember(KIND_POOL, (uintptr_t)pool->handle, &pool->taken);
    /* While the charge was too high, it hid the process's other use. */
    if (size < before)
        budget->measure();
    return size <= charged;
}

static void follow_all(const struct budget *budget, bool trim)
{
    pthread_mutex_lock(&lock);
    for (struct cuda_pool *pool = pools; pool; pool = pool->next) {
        if (!pool->on_device)
            continue;
        if (trim)
            UNCAPTURED(cuMemPoolTrimTo(pool->handle, 0));
        follow(budget, pool, 0);
    }
    pthread_mutex_unlock(&lock);
}

void pools_refresh(const struct budget *budget)
{
    follow_all(budget, false);
}

bool charge_or_reclaim(const struct budget *budget, struct budget_charge *charge)
{
    charge->quiet = true;

    enum budget_verdict verdict = budget->charge(charge);

    if (verdict == BUDGET_GRANTED)
        return true;
    if (verdict == BUDGET_NO_ROOM)
        follow_all(budget, true);
    charge->quiet = false;
    return budget->charge(charge) == BUDGET_GRANTED;
}

bool would_fit(const struct budget *budget, CUdevice device, uint64_t size)
{
    struct budget_charge trial = {
        .views = budget_only(job_view(device)), .size = size, .shape = BUDGET_BULK};

    if (size && !charge_or_reclaim(budget, &trial))
        return false;
    budget->refund(&trial);
    return true;
}

/* A pool cannot be asked where its memory lies, but a byte taken from it can. */
static CUresult locate(struct cuda_pool *pool, CUstream stream)
{
    int type = 0, device = 0, managed = 0;
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void *values[] = {&type, &device, &managed};
    CUdeviceptr byte;
    CUresult result = driver()->cuMemAllocFromPoolAsync(&byte, 1, pool->handle, stream);

    if (result != CUDA_SUCCESS)
        return result;
    result = driver()->cuPointerGetAttributes(COUNT_OF(attributes), attributes, values, byte);
    driver()->cuMemFreeAsync(byte, stream);
    pool->on_device = type == CU_MEMORYTYPE_DEVICE;
    pool->view = job_view(device);
    pool->taken = (struct budget_charge){.views = budget_only(pool->view), .unmeasured = managed};
    return result;
}

static CUresult find_pool(const struct pool_request *request, struct cuda_pool **found)
{
    LL_SEARCH_SCALAR(pools, *found, handle, request->pool);
    if (*found)
        return CUDA_SUCCESS;

    struct cuda_pool pool = {.handle = request->pool, .next = pools};
    CUresult result = locate(&pool, request->stream);

    if (result != CUDA_SUCCESS)
        return result;
    if (!(*found = malloc(sizeof(pool))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pools = *found;
    *pools = pool;
    return CUDA_SUCCESS;
}

static CUresult allocate(const struct pool_request *request)
{
    return driver()->cuMemAllocFromPoolAsync(request->pointer, request->size, request->pool,
                                             request->stream);
}

static bool idle_memory_suffices(const struct budget *budget, const struct cuda_pool *pool,
                                 size_t size)
{
    uint64_t used = figure_of(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    struct budget_limits limits;

    budget->limits(pool->view, &limits);
    return size <= min_u64(sub_capped(pool->taken.size, used), limits.max_alloc_size);
}

/*
 * Only the driver knows whether a pool will grow. The first try assumes that idle memory will be
 * reused, and takes the allocation back if it was not and the job has no room. The last try charges
 * before it allocates.
 */
static CUresult try_pool(const struct budget *budget, struct cuda_pool *pool,
                         const struct pool_request *request, bool last)
{
    struct budget_charge growth = pool->taken;

    follow(budget, pool, 0);
    growth.size = !last && idle_memory_suffices(budget, pool, request->size) ? 0 : request->size;
    growth.padding = padding_to(growth.size, POOL_STEP);
    growth.quiet = !last;
    if (growth.size && budget->charge(&growth) != BUDGET_GRANTED)
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = allocate(request);

    if (follow(budget, pool, growth.size + growth.padding) || result != CUDA_SUCCESS || last ||
        budget->room(pool->view) > 0)
        return result;
    driver()->cuMemFreeAsync(*request->pointer, request->stream);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult try_request(const struct budget *budget, const struct pool_request *request,
                            bool last)
{
    struct cuda_pool *pool;

    pthread_mutex_lock(&lock);

    CUresult result = find_pool(request, &pool);

    if (result == CUDA_SUCCESS)
        result = pool->on_device ? try_pool(budget, pool, request, last) : allocate(request);
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult pools_allocate(const struct budget *budget, const struct pool_request *request)
{
    CUresult result = try_request(budget, request, false);

    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    /* A pool lets go of freed memory only once the stream has been seen to pass the free. */
    UNCAPTURED(cuStreamSynchronize(request->stream));
    follow_all(budget, true);
    return try_request(budget, request, true);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep)
{
    const struct budget *budget = job_budget();
    CUresult result = driver()->cuMemPoolTrimTo(pool, keep);

    if (budget)
        pools_refresh(budget);
    return result;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    const struct budget *budget = job_budget();
    struct cuda_pool *known;

    if (!budget)
        return driver()->cuMemPoolDestroy(pool);
    pthread_mutex_lock(&lock);

    CUresult result = driver()->cuMemPoolDestroy(pool);

    LL_SEARCH_SCALAR(pools, known, handle, pool);
    if (known && result == CUDA_SUCCESS) {
        LL_DELETE(pools, known);
        free(known);
        budget->settle(KIND_POOL, (uintptr_t)pool);
        budget->measure(); /* allocations that are still live keep their memory */
    }
    pthread_mutex_unlock(&lock);
    return result;
}
