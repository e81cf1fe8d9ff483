/* Devices, contexts and modules, and the finding of functions. */
#include "tests/support/cuda/simulated.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define PROCESSORS 132
#define THREADS_PER_PROCESSOR 2048

json_object *description;
thread_local struct context *current;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t initialized_in;
static json_object *devices[DEVICES_MAX];
static struct account accounts[DEVICES_MAX];
static struct context primaries[DEVICES_MAX];
static int n_devices;
static thread_local struct context *pushed_over;

int enter(void)
{
    if (initialized_in != getpid())
        return NOT_INITIALIZED;
    pthread_mutex_lock(&lock);
    return SUCCESS;
}

void leave(const int *refusal)
{
    if (!*refusal)
        pthread_mutex_unlock(&lock);
}

bool take(int device, int64_t size)
{
    return size == 0 || account_change(&accounts[device], size, 0);
}

EXPORT int cuInit(unsigned flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    if (initialized_in)
        return initialized_in == getpid() ? SUCCESS : NOT_INITIALIZED;
    description = description_read();
    for (size_t i = 0; i < json_object_array_length(member(description, "devices")); i++) {
        json_object *device = json_object_array_get_idx(member(description, "devices"), i);

        if (visible && !strstr(visible, text_of(device, "uuid")))
            continue;
        accounts[n_devices].card = member(device, "card");
        devices[n_devices++] = device;
    }
    initialized_in = getpid();
    return SUCCESS;
}

EXPORT int cuDeviceGetCount(int *count)
{
    ENTER;
    *count = n_devices;
    return SUCCESS;
}

#define ENTER_DEVICE                       \
    ENTER;                                 \
    if (device < 0 || device >= n_devices) \
    return INVALID_DEVICE

EXPORT int cuDeviceGetUuid_v2(uint8_t *uuid, int device)
{
    ENTER_DEVICE;
    for (int i = 0; i < 16; i++)
        uuid[i] =
            json_object_get_int(json_object_array_get_idx(member(devices[device], "bytes"), i));
    return SUCCESS;
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    ENTER_DEVICE;
    *value = attribute == 16 ? PROCESSORS : THREADS_PER_PROCESSOR;
    return attribute == 16 || attribute == 39 ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuDeviceTotalMem_v2(size_t *total, int device)
{
    ENTER_DEVICE;
    *total = number_of(accounts[device].card, "capacity");
    return SUCCESS;
}

EXPORT int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER_CONTEXT;
    *available = card_free(accounts[current->device].card);
    *total = number_of(accounts[current->device].card, "capacity");
    return SUCCESS;
}

static int grow(struct context *context, int64_t size)
{
    if (!take(context->device, size))
        return OUT_OF_MEMORY;
    context->overhead += size;
    return SUCCESS;
}

static int start(struct context *context, int device)
{
    context->device = device;
    context->stack_size = KIB;
    return grow(context, (int64_t)number_of(description, "context_size"));
}

static void end(struct context *context)
{
    blocks_drop_all(context);
    grow(context, -(int64_t)context->overhead);
}

EXPORT int cuCtxCreate_v2(struct context **context, unsigned flags, int device)
{
    ENTER_DEVICE;
    *context = current = allocate(sizeof(**context));
    return start(*context, device);
}

EXPORT int cuCtxCreate_v3(struct context **context, void *affinities, int count, unsigned flags,
                          int device)
{
    return cuCtxCreate_v2(context, flags, device);
}

EXPORT int cuCtxCreate_v4(struct context **context, void *parameters, unsigned flags, int device)
{
    return cuCtxCreate_v2(context, flags, device);
}

EXPORT int cuCtxDestroy_v2(struct context *context)
{
    ENTER;
    end(context);
    if (current == context)
        current = nullptr;
    free(context);
    return SUCCESS;
}

EXPORT int cuDevicePrimaryCtxRetain(struct context **context, int device)
{
    ENTER_DEVICE;
    *context = &primaries[device];
    (*context)->references++;
    return (*context)->overhead ? SUCCESS : start(*context, device);
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER_DEVICE;
    if (--primaries[device].references == 0)
        end(&primaries[device]);
    return SUCCESS;
}

EXPORT int cuDevicePrimaryCtxRelease(int device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

EXPORT int cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER_DEVICE;
    end(&primaries[device]);
    return SUCCESS;
}

EXPORT int cuDevicePrimaryCtxReset(int device)
{
    return cuDevicePrimaryCtxReset_v2(device);
}

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    ENTER_DEVICE;
    *active = primaries[device].overhead > 0;
    return SUCCESS;
}

EXPORT int cuCtxSetCurrent(struct context *context)
{
    ENTER;
    current = context;
    return SUCCESS;
}

EXPORT int cuCtxGetCurrent(struct context **context)
{
    ENTER;
    *context = current;
    return SUCCESS;
}

EXPORT int cuCtxPushCurrent_v2(struct context *context)
{
    pushed_over = current;
    return cuCtxSetCurrent(context);
}

EXPORT int cuCtxPopCurrent_v2(struct context **context)
{
    *context = current;
    return cuCtxSetCurrent(pushed_over);
}

EXPORT int cuCtxGetDevice(int *device)
{
    ENTER_CONTEXT;
    *device = current->device;
    return SUCCESS;
}

EXPORT int cuCtxGetLimit(size_t *value, int limit)
{
    ENTER_CONTEXT;
    *value = limit == 0 ? current->stack_size : 8 * MIB;
    return SUCCESS;
}

EXPORT int cuCtxSetLimit(int limit, size_t value)
{
    ENTER_CONTEXT;
    if (limit != 0)
        return SUCCESS;

    int64_t growth = (int64_t)(value - current->stack_size);

    current->stack_size = value;
    return grow(current, growth * PROCESSORS * THREADS_PER_PROCESSOR);
}

/* The text is PTX with one global array of bytes. */
EXPORT int cuModuleLoadData(uint64_t *module, const char *text)
{
    ENTER_CONTEXT;
    *module = strtoull(strchr(text, '[') + 1, nullptr, 10);
    return SUCCESS;
}

/* Loading is lazy. */
EXPORT int cuModuleGetGlobal_v2(uint64_t *pointer, size_t *size, uint64_t module, const char *name)
{
    ENTER_CONTEXT;
    return grow(current, (int64_t)module);
}

static const char *suffix_for(const char *name, int version, uint64_t flags)
{
    if (strstr(name, "Async"))
        return flags & 2 ? "_ptsz" : "";
    if (strcmp(name, "cuCtxCreate") == 0 && version >= 11040)
        return version >= 12050 ? "_v4" : "_v3";
    if (strcmp(name, "cuGetProcAddress") == 0 && version < 12000)
        return "";
    return strstr(name, "PrimaryCtx") && version < 11000 ? "" : "_v2";
}

/* It asks libc itself, so that the shim sees these addresses only through its hook for this. */
EXPORT int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                               int *status)
{
    void *(*find)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char full[128];

    snprintf(full, sizeof(full), "%s%s", name, suffix_for(name, version, flags));
    *function = find(self, full) ? find(self, full) : find(self, name);
    if (status)
        *status = !*function;
    return SUCCESS;
}

EXPORT int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}
