#include "client/enforce/opencl/visibility.h"

#include <stdlib.h>

#include "client/enforce/opencl/device_map.h"

static cl_int list_type(cl_platform_id platform, cl_device_type type,
                        struct visible_cl_devices *list)
{
    typeof(clGetDeviceIDs) *get = beneath(platform)->clGetDeviceIDs;
    cl_uint count = 0;
    cl_int status = get(platform, type, 0, nullptr, &count);

    *list = (struct visible_cl_devices){};
    if (status != CL_SUCCESS || count == 0)
        return status;
    list->items = calloc(count, sizeof(cl_device_id));
    status = list->items ? get(platform, type, count, list->items, nullptr) : CL_OUT_OF_HOST_MEMORY;
    if (status != CL_SUCCESS)
        return status;
    for (cl_uint i = 0; i < count; i++)
        if (!device_map_hides(list->items[i]))
            list->items[list->count++] = list->items[i];
    list->n_hidden = count - list->count;
    return list->count > 0 ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int visibility_list(cl_platform_id platform, cl_device_type type,
                       struct visible_cl_devices *list)
{
    cl_int status = list_type(platform, type, list);

    if (status != CL_DEVICE_NOT_FOUND || type != CL_DEVICE_TYPE_DEFAULT || list->n_hidden == 0)
        return status;

    /* The default device is hidden, so the job's first takes its place. */
    free(list->items);
    status = list_type(platform, CL_DEVICE_TYPE_ALL, list);
    list->count = list->count > 0;
    return status;
}

static bool is_emptied(cl_platform_id platform)
{
    struct visible_cl_devices list;

    if (!the_budget())
        return false;
    list_type(platform, CL_DEVICE_TYPE_ALL, &list);
    free(list.items);
    return list.count == 0 && list.n_hidden > 0;
}

/* The checks and the copying that clGetPlatformIDs() and clGetDeviceIDs() share. */
static bool is_valid_query(cl_uint num_entries, const void *items, const cl_uint *count_ret)
{
    return items ? num_entries > 0 : count_ret != nullptr;
}

static void copy_out(const void *found, cl_uint count, cl_uint num_entries, void *items,
                     cl_uint *count_ret)
{
    if (items && count > 0)
        memcpy(items, found, min_u64(count, num_entries) * sizeof(void *));
    if (count_ret)
        *count_ret = count;
}

/* Many programs take the first platform, so one whose devices are all hidden goes too. */
static cl_int CL_API_CALL get_platform_ids(cl_uint num_entries, cl_platform_id *platforms,
                                           cl_uint *num_platforms)
{
    typeof(clGetPlatformIDs) *get = beneath(nullptr)->clGetPlatformIDs;
    cl_uint total = 0;
    cl_uint count = 0;

    if (!is_valid_query(num_entries, platforms, num_platforms) ||
        get(0, nullptr, &total) != CL_SUCCESS || total == 0 || !the_budget())
        return get(num_entries, platforms, num_platforms);

    cl_platform_id *all = calloc(total, sizeof(cl_platform_id));
    cl_int status = all ? get(total, all, nullptr) : CL_OUT_OF_HOST_MEMORY;

    for (cl_uint i = 0; status == CL_SUCCESS && i < total; i++)
        if (!is_emptied(all[i]))
            all[count++] = all[i];
    copy_out(all, count, num_entries, platforms, num_platforms);
    free(all);
    return status == CL_SUCCESS && count == 0 ? CL_PLATFORM_NOT_FOUND_KHR : status;
}

/* A loader with no layers keeps the list itself, but drops a platform that tells it no suffix. */
static cl_int CL_API_CALL get_platform_info(cl_platform_id platform, cl_platform_info name,
                                            size_t size, void *value, size_t *size_ret)
{
    if (!platform)
        platform = visibility_default_platform();
    if (name == CL_PLATFORM_ICD_SUFFIX_KHR && is_emptied(platform))
        return CL_INVALID_PLATFORM;
    return beneath(platform)->clGetPlatformInfo(platform, name, size, value, size_ret);
}

/* Khronos's loader has a default platform for a context, but lists no devices for a null one. */
static bool loader_lists_a_default(void)
{
    cl_uint count;

    return beneath(nullptr)->clGetDeviceIDs(nullptr, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
           CL_INVALID_PLATFORM;
}

cl_platform_id visibility_default_platform(void)
{
    cl_platform_id platform = dispatch_first_platform(is_emptied);

    if (!platform && (!loader_lists_a_default() || is_emptied(nullptr)))
        get_platform_ids(1, &platform, nullptr);
    return platform;
}

static cl_int CL_API_CALL get_device_ids(cl_platform_id platform, cl_device_type type,
                                         cl_uint num_entries, cl_device_id *devices,
                                         cl_uint *num_devices)
{
    struct visible_cl_devices list;

    if (!platform)
        platform = visibility_default_platform();
    if (device_map_is_asking() || !is_valid_query(num_entries, devices, num_devices) ||
        !the_budget())
        return beneath(platform)->clGetDeviceIDs(platform, type, num_entries, devices, num_devices);

    cl_int status = visibility_list(platform, type, &list);

    copy_out(list.items, list.count, num_entries, devices, num_devices);
    free(list.items);
    return status;
}

void visibility_hook(cl_icd_dispatch *table)
{
    table->clGetPlatformIDs = get_platform_ids;
    table->clGetPlatformInfo = get_platform_info;
    table->clGetDeviceIDs = get_device_ids;
}
