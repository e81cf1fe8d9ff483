/* What the loader finds, and what a driver says about its platform and devices. */
#include "tests/support/sim/icd.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

cl_icd_dispatch dispatch;
json_object *driver;
struct _cl_platform_id platform = {.dispatch = &dispatch};

static struct _cl_device_id all_devices[DEVICES_MAX];

/* Fixed answers come from the description: the query's number, then its bytes in hexadecimal. */
static cl_int answer_as_described(struct query query, json_object *owner, cl_uint name)
{
    char key[16];
    unsigned char bytes[4096];
    size_t size = 0;

    snprintf(key, sizeof key, "%u", name);

    const char *hex = text_of(member(owner, "info"), key);
    if (!hex)
        return CL_INVALID_VALUE;
    for (; *hex && size < sizeof bytes; hex += 2)
        bytes[size++] = strtoul((char[]){hex[0], hex[1], 0}, nullptr, 16);
    return answer(query, bytes, size);
}

static cl_int get_platform_info(cl_platform_id id, cl_platform_info name, size_t room, void *value,
                                size_t *size)
{
    return answer_as_described((struct query){room, value, size}, driver, name);
}

/* Two figures in KiB, of which a size query or a small buffer gets only the first. */
static cl_int answer_free_memory(struct query query, cl_device_id device)
{
    size_t kib = card_free(device->account.card) / KIB;
    size_t figures[] = {kib, kib};

    return answer(query, figures, query.room >= sizeof figures ? sizeof figures : sizeof kib);
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
                              size_t *size)
{
    struct query query = {room, value, size};
    const char *fault_point = text_of(device->traits, "fault_point");
    cl_int error = fault_point ? reach(driver, fault_point) : CL_SUCCESS;

    if (error)
        return error;
    if (name == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD && flag_of(device->traits, "tells_free_memory"))
        return answer_free_memory(query, device);
    switch (name) {
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        return ANSWER(query, cl_ulong, device->global_mem_size);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
        return ANSWER(query, cl_ulong, device->max_alloc_size);
    case CL_DEVICE_ADDRESS_BITS:
        return ANSWER(query, cl_uint, device->address_bits);
    case CL_DEVICE_TYPE:
        return ANSWER(query, cl_device_type, number_of(device->traits, "type"));
    case CL_DEVICE_PLATFORM:
        return ANSWER(query, cl_platform_id, &platform);
    default:
        return answer_as_described(query, device->traits, name);
    }
}

cl_int devices_of_type(cl_device_type type, struct device_list *found)
{
    found->count = 0;
    for (size_t i = 0; i < platform.devices.count; i++) {
        cl_device_id device = platform.devices.items[i];

        if (type & (number_of(device->traits, "type") | (i == 0 ? CL_DEVICE_TYPE_DEFAULT : 0)))
            found->items[found->count++] = device;
    }
    return found->count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int get_device_ids(cl_platform_id id, cl_device_type type, cl_uint room,
                             cl_device_id *devices, cl_uint *count)
{
    struct device_list found = {};
    cl_int error = reach(driver, "devices");

    if (!error)
        error = devices_of_type(type, &found);
    for (size_t i = 0; devices && i < min_u64(room, found.count); i++)
        devices[i] = found.items[i];
    if (count)
        *count = found.count;
    return error;
}

static cl_int keep_device(cl_device_id device)
{
    return CL_SUCCESS;
}

/* Like the real drivers, this reads the environment once, before a loader starts any layer. */
static void discover_devices(void)
{
    json_object *described = member(driver, "devices");

    platform.devices.count = min_u64(json_object_array_length(described), DEVICES_MAX);
    for (size_t i = 0; i < platform.devices.count; i++) {
        cl_device_id device = platform.devices.items[i] = &all_devices[i];

        device->dispatch = &dispatch;
        device->traits = json_object_array_get_idx(described, i);
        device->account.card = member(device->traits, "card");
        device_decide_figures(device);
    }
    devices_keep_visible(&platform.devices);
}

static cl_int get_platform_ids(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cl_int error = reach(driver, "platforms");

    pthread_once(&once, discover_devices);
    if (!error && platforms && room)
        platforms[0] = &platform;
    if (count)
        *count = error ? 0 : 1;
    return error;
}

static void *find_function(const char *name)
{
    if (same_text(name, "clIcdGetPlatformIDsKHR"))
        return get_platform_ids;
    if (same_text(name, "clGetPlatformInfo"))
        return get_platform_info;
    if (!member(member(driver, "functions"), name))
        return nullptr;

    void *function = memory_find_extension(name);
    return function ? function : pointers_find_extension(name);
}

static void *find_platform_function(cl_platform_id id, const char *name)
{
    return find_function(name);
}

EXPORT void *clGetExtensionFunctionAddress(const char *func_name)
{
    return find_function(func_name);
}

EXPORT cl_int clIcdGetPlatformIDsKHR(cl_uint num_entries, cl_platform_id *platforms,
                                     cl_uint *num_platforms)
{
    return get_platform_ids(num_entries, platforms, num_platforms);
}

__attribute__((constructor)) static void load(void)
{
    driver = description_read();
    dispatch.clGetPlatformIDs = get_platform_ids;
    dispatch.clGetPlatformInfo = get_platform_info;
    dispatch.clGetDeviceIDs = get_device_ids;
    dispatch.clGetDeviceInfo = get_device_info;
    dispatch.clRetainDevice = dispatch.clReleaseDevice = keep_device;
    dispatch.clGetExtensionFunctionAddress = find_function;
    dispatch.clGetExtensionFunctionAddressForPlatform = find_platform_function;
    contexts_install();
    memory_install();
    transfers_install();
    pointers_install();
    programs_install();
    reach(driver, "load");
}

__attribute__((destructor)) static void unload(void)
{
    reach(driver, "unload");
}
