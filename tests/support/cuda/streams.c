/* Streams, pools and graphs. Work is pending until its stream is awaited. */
#include "tests/support/cuda/simulated.h"

#define POOL_STEP (32 * MIB)
#define LEGACY ((struct stream *)1)
#define PER_THREAD ((struct stream *)2)

struct stream {
    struct context *context;
    struct block *freeing; /* from cuMemAlloc; at most one */
};

struct pool {
    int device;
    bool in_host, managed;
    uint64_t reserved, used, threshold;
    uint64_t pending; /* freed, but only the stream `freed_in` may reuse it yet */
    void *freed_in;
    struct pool *next;
};

static struct pool default_pools[DEVICES_MAX];
static struct pool *pools;
static uint64_t graph_memory[DEVICES_MAX];
static thread_local int capture_mode;

static struct {
    struct stream *stream;
    uint64_t id, live, peak;
    bool spoiled;
} capture;

static struct stream *named(struct stream *stream)
{
    return stream ? stream : LEGACY;
}

static struct stream *named_per_thread(struct stream *stream)
{
    return stream ? stream : PER_THREAD;
}

static struct context *context_of(struct stream *stream)
{
    return stream > PER_THREAD ? stream->context : current;
}

/* Fails, and spoils the capture, if one is under way and this thread is not relaxed. */
static int unsafe_in_capture(void)
{
    if (!capture.stream || capture_mode == 2)
        return SUCCESS;
    capture.spoiled = true;
    return CAPTURE_UNSUPPORTED;
}

#define ENTER_UNSAFE         \
    ENTER;                   \
    if (unsafe_in_capture()) \
    return CAPTURE_UNSUPPORTED

EXPORT int cuThreadExchangeStreamCaptureMode(int *mode)
{
    int old = capture_mode;

    capture_mode = *mode;
    *mode = old;
    return SUCCESS;
}

EXPORT int cuStreamCreate(struct stream **stream, unsigned flags)
{
    ENTER_CONTEXT;
    *stream = allocate(sizeof(**stream));
    (*stream)->context = current;
    return SUCCESS;
}

EXPORT int cuStreamGetCtx(struct stream *stream, struct context **context)
{
    ENTER;
    *context = context_of(stream);
    return *context ? SUCCESS : INVALID_CONTEXT;
}

static bool resize(struct pool *pool, uint64_t size)
{
    if (!pool->in_host && !pool->managed && !take(pool->device, (int64_t)(size - pool->reserved)))
        return false;
    pool->reserved = size;
    return true;
}

static void trim(struct pool *pool, uint64_t keep)
{
    resize(pool,
           round_up(min_u64(pool->reserved, max_u64(pool->used + pool->pending, keep)), POOL_STEP));
}

EXPORT int cuStreamSynchronize(struct stream *stream)
{
    ENTER_UNSAFE;
    for (struct pool *pool = pools; pool; pool = pool->next) {
        if (pool->freed_in == named(stream))
            pool->pending = 0;
        trim(pool, pool->threshold);
    }
    if (stream > PER_THREAD) {
        block_drop(stream->freeing);
        stream->freeing = nullptr;
    }
    return SUCCESS;
}

static struct pool *default_pool(int device)
{
    for (struct pool *pool = pools; pool; pool = pool->next)
        if (pool == &default_pools[device])
            return pool;
    default_pools[device].device = device;
    LL_PREPEND(pools, &default_pools[device]);
    return pools;
}

EXPORT int cuDeviceGetMemPool(struct pool **pool, int device)
{
    ENTER;
    *pool = default_pool(device);
    return SUCCESS;
}

/* The properties begin: type, handle types, location type, location id. */
EXPORT int cuMemPoolCreate(struct pool **pool, const int *properties)
{
    ENTER;
    *pool = allocate(sizeof(**pool));
    **pool = (struct pool){properties[3], properties[2] != 1, properties[0] == 2};
    LL_PREPEND(pools, *pool);
    return SUCCESS;
}

/* What is still allocated stays. */
EXPORT int cuMemPoolDestroy(struct pool *pool)
{
    ENTER;
    pool->pending = pool->threshold = 0;
    trim(pool, 0);
    return SUCCESS;
}

EXPORT int cuMemPoolTrimTo(struct pool *pool, size_t keep)
{
    ENTER_UNSAFE;
    trim(pool, keep);
    return SUCCESS;
}

EXPORT int cuMemPoolSetAttribute(struct pool *pool, int attribute, const uint64_t *value)
{
    ENTER_UNSAFE;
    pool->threshold = *value;
    return attribute == 4 ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuMemPoolGetAttribute(struct pool *pool, int attribute, uint64_t *value)
{
    ENTER_UNSAFE;
    *value = attribute == 5 ? pool->reserved : pool->used;
    return attribute == 5 || attribute == 7 ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuPointerGetAttributes(unsigned count, const int *attributes, int **values,
                                  const struct block *block)
{
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == 2)
            *values[i] = block->pool->in_host ? 1 : 2;
        else if (attributes[i] == 8 || attributes[i] == 9)
            *values[i] = attributes[i] == 8 ? block->pool->managed : block->device;
        else
            return INVALID_VALUE;
    }
    return SUCCESS;
}

static int allocate_in_graph(struct block **pointer, size_t size)
{
    block_new(pointer, 0, size, 0);
    (*pointer)->in_graph = true;
    capture.live += size;
    capture.peak = max_u64(capture.peak, capture.live);
    return SUCCESS;
}

EXPORT int cuMemAllocFromPoolAsync(struct block **pointer, size_t size, struct pool *pool,
                                   struct stream *stream)
{
    ENTER;
    if (capture.stream == named(stream))
        return allocate_in_graph(pointer, size);
    if (unsafe_in_capture())
        return CAPTURE_UNSUPPORTED;
    if (pool->freed_in == named(stream) && size <= pool->pending)
        pool->pending -= size;

    uint64_t needed = round_up(pool->used + pool->pending + size, POOL_STEP);

    if (size > INT64_MAX / 2 || !resize(pool, max_u64(pool->reserved, needed)))
        return OUT_OF_MEMORY;
    pool->used += size;
    block_new(pointer, pool->device, size, 0);
    (*pointer)->pool = pool;
    return SUCCESS;
}

EXPORT int cuMemAllocAsync(struct block **pointer, size_t size, struct stream *stream)
{
    struct context *context;
    struct pool *pool;
    int result = cuStreamGetCtx(stream, &context);

    if (result != SUCCESS || (result = cuDeviceGetMemPool(&pool, context->device)) != SUCCESS)
        return result;
    return cuMemAllocFromPoolAsync(pointer, size, pool, stream);
}

void pool_take_back(struct block *block, void *stream)
{
    block->pool->used -= block->size;
    if (stream) {
        block->pool->pending += block->size;
        block->pool->freed_in = stream;
    }
}

EXPORT int cuMemFreeAsync(struct block *block, struct stream *stream)
{
    ENTER;
    if (block->pool)
        pool_take_back(block, named(stream));
    else if (block->in_graph)
        capture.live -= block->size;
    else if (stream > PER_THREAD)
        (stream->freeing = block)->references++;
    block_drop(block);
    return SUCCESS;
}

EXPORT int cuMemAllocAsync_ptsz(struct block **pointer, size_t size, struct stream *stream)
{
    return cuMemAllocAsync(pointer, size, named_per_thread(stream));
}

EXPORT int cuMemAllocFromPoolAsync_ptsz(struct block **pointer, size_t size, struct pool *pool,
                                        struct stream *stream)
{
    return cuMemAllocFromPoolAsync(pointer, size, pool, named_per_thread(stream));
}

EXPORT int cuMemFreeAsync_ptsz(struct block *block, struct stream *stream)
{
    return cuMemFreeAsync(block, named_per_thread(stream));
}

EXPORT int cuStreamBeginCapture_v2(struct stream *stream, int mode)
{
    ENTER;
    capture = (typeof(capture)){stream, capture.id + 1};
    return SUCCESS;
}

EXPORT int cuStreamGetCaptureInfo(struct stream *stream, int *status, uint64_t *id)
{
    ENTER;
    *status = capture.stream == named(stream);
    *id = capture.id;
    return SUCCESS;
}

/* A graph is the most memory that it has live. */
EXPORT int cuStreamEndCapture(struct stream *stream, uint64_t *graph)
{
    ENTER;
    *graph = capture.peak;
    capture.stream = nullptr;
    return capture.spoiled ? CAPTURE_INVALIDATED : SUCCESS;
}

EXPORT int cuGraphInstantiateWithFlags(uint64_t *executable, uint64_t graph, uint64_t flags)
{
    *executable = graph;
    return SUCCESS;
}

static int set_graph_memory(int device, uint64_t size)
{
    if (!take(device, (int64_t)(size - graph_memory[device])))
        return OUT_OF_MEMORY;
    graph_memory[device] = size;
    return SUCCESS;
}

EXPORT int cuGraphLaunch(uint64_t executable, struct stream *stream)
{
    ENTER_CONTEXT;
    return set_graph_memory(current->device, max_u64(graph_memory[current->device], executable));
}

EXPORT int cuDeviceGraphMemTrim(int device)
{
    ENTER;
    return set_graph_memory(device, 0);
}

EXPORT int cuDeviceGetGraphMemAttribute(int device, int attribute, uint64_t *value)
{
    ENTER;
    *value = graph_memory[device];
    return attribute == 2 ? SUCCESS : INVALID_VALUE;
}
