#include "daemon/helpers/icd.h"

#include <dlfcn.h>

#include "daemon/base/memory.h"

/* The errors that queries, allocations and launches give. */
static const char *error_name(cl_int error)
{
#define NAME(code) \
    case code:     \
        return #code
    switch (error) {
        NAME(CL_DEVICE_NOT_FOUND);
        NAME(CL_DEVICE_NOT_AVAILABLE);
        NAME(CL_COMPILER_NOT_AVAILABLE);
        NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAME(CL_OUT_OF_RESOURCES);
        NAME(CL_OUT_OF_HOST_MEMORY);
        NAME(CL_BUILD_PROGRAM_FAILURE);
        NAME(CL_INVALID_VALUE);
        NAME(CL_INVALID_PLATFORM);
        NAME(CL_INVALID_DEVICE);
        NAME(CL_INVALID_COMMAND_QUEUE);
        NAME(CL_INVALID_OPERATION);
        NAME(CL_INVALID_BUFFER_SIZE);
    default:
        return "an OpenCL error";
    }
#undef NAME
}

bool icd_check(cl_int error, const char *action, struct fault *fault)
{
    return error == CL_SUCCESS || fail(fault, FAULT_SYSTEM_FAILURE, "%s failed with %s (%d)",
                                       action, error_name(error), error);
}

static bool list_platforms(clIcdGetPlatformIDsKHR_fn list, platform_list *platforms,
                           struct fault *fault)
{
    cl_uint count = 0;
    cl_int error = list(0, nullptr, &count);

    if (error == CL_PLATFORM_NOT_FOUND_KHR)
        return true;
    if (!error && count > 0) {
        platforms->items = xcalloc(count, sizeof(cl_platform_id));
        error = list(count, platforms->items, nullptr);
        platforms->count = error ? 0 : count;
    }
    return icd_check(error, "listing its platforms", fault);
}

bool icd_load(const char *library, platform_list *platforms, struct fault *fault)
{
    void *driver = dlopen(library, RTLD_LAZY | RTLD_LOCAL);

    *platforms = (platform_list){};
    if (!driver)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot load the driver: %s", dlerror());

    void *(*find)(const char *) = dlsym(driver, "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn list = find ? find("clIcdGetPlatformIDsKHR") : nullptr;
    if (!list)
        return fail(fault, FAULT_SYSTEM_FAILURE,
                    "%s is not an OpenCL driver: it has no clIcdGetPlatformIDsKHR", library);
    return list_platforms(list, platforms, fault);
}
