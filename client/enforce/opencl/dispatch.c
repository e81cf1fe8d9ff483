#include "client/enforce/opencl/dispatch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "client/enforce/opencl/segments.h"

/* A table, as it was before our hooks. The list only grows, so readers need no lock. */
struct original {
    const cl_icd_dispatch *live;
    cl_platform_id platform;
    cl_icd_dispatch functions;
    struct original *older;
};

static cl_icd_dispatch hooks;
static cl_icd_dispatch next_layer;
static _Atomic(struct original *) originals;

static void gather_hooks(void)
{
    visibility_hook(&hooks);
    figures_hook(&hooks);
    contexts_hook(&hooks);
    buffers_hook(&hooks);
    images_hook(&hooks);
    pointers_hook(&hooks);
    storage_hook(&hooks);
    waits_hook(&hooks);
    extensions_hook(&hooks);
}

const cl_icd_dispatch *dispatch_hooks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, gather_hooks);
    return &hooks;
}

void dispatch_stack_on(const cl_icd_dispatch *target, size_t n_entries)
{
    static atomic_flag stacked = ATOMIC_FLAG_INIT;

    /* A process may hold a second loader. Any loader's functions serve every driver's objects. */
    if (!atomic_flag_test_and_set(&stacked))
        memcpy(&next_layer, target, min_u64(n_entries, DISPATCH_ENTRIES) * sizeof(void *));
}

/* By cl_khr_icd, every object begins with a pointer to its driver's table. */
static cl_icd_dispatch *table_of(const void *object)
{
    return *(cl_icd_dispatch *const *)object;
}

static const struct original *find_original(const void *object)
{
    const struct original *original = object ? originals : nullptr;

    while (original && original->live != table_of(object))
        original = original->older;
    return original;
}

const cl_icd_dispatch *beneath(const void *object)
{
    const struct original *original = find_original(object);

    return original ? &original->functions : &next_layer;
}

cl_platform_id dispatch_first_platform(bool (*unwanted)(cl_platform_id platform))
{
    cl_platform_id first = nullptr;
    cl_platform_id first_wanted = nullptr;

    for (const struct original *original = originals; original; original = original->older) {
        first = original->platform;
        if (!unwanted(first))
            first_wanted = first;
    }
    return first_wanted ? first_wanted : first;
}

/* A table ends where its driver's version of OpenCL did. */
static size_t table_size(cl_platform_id platform)
{
    char version[1024] = "";

    table_of(platform)->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof(version) - 1,
                                          version, nullptr);

    long major = strtol(version + strlen("OpenCL "), nullptr, 10);

    if (major >= 3)
        return sizeof(cl_icd_dispatch);
    return major == 2 ? offsetof(cl_icd_dispatch, clSetDefaultDeviceCommandQueue)
                      : offsetof(cl_icd_dispatch, clCreateFromGLTexture);
}

static bool write_hooks(cl_icd_dispatch *live, size_t size)
{
    cl_icd_dispatch wanted = *dispatch_hooks();
    void *const *ours = (void *const *)&wanted;
    void **theirs = (void **)live;

    /* These take no object, so a loader never calls them through a driver's table. */
    wanted.clGetPlatformIDs = nullptr;
    wanted.clGetExtensionFunctionAddress = nullptr;
    for (size_t i = 0; i < size / sizeof(void *); i++)
        if (ours[i] && theirs[i] && !segments_write(&theirs[i], ours[i]))
            return false;
    return true;
}

bool dispatch_take_over(cl_platform_id platform)
{
    if (find_original(platform))
        return true;

    struct original *original = calloc(1, sizeof(*original));
    size_t size = table_size(platform);

    if (!original)
        return false;
    original->live = table_of(platform);
    original->platform = platform;
    memcpy(&original->functions, original->live, size);
    original->older = originals;
    while (!atomic_compare_exchange_weak(&originals, &original->older, original))
        continue;
    return write_hooks(table_of(platform), size);
}
