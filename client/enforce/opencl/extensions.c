#include "client/enforce/opencl/extensions.h"

#include "client/enforce/opencl/allocation.h"
#include "client/enforce/opencl/device_map.h"

void *extension_beneath(cl_context context, const char *name)
{
    const cl_icd_dispatch *next = beneath(context);
    struct context_devices devices;
    cl_platform_id platform = NULL;

    /* A driver whose table was taken over has nothing beneath it that would reject NULL. */
    if (!context)
        return NULL;
    if (context_devices_get(context, &devices) && devices.count > 0)
        next->clGetDeviceInfo(devices.items[0], CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                              &platform, NULL);
    context_devices_free(&devices);
    return platform ? next->clGetExtensionFunctionAddressForPlatform(platform, name) : NULL;
}

static void *hook_for(const char *name, void *function)
{
    const struct extension *const lists[] = {buffer_extensions, image_extensions,
                                             pointer_extensions};

    for (size_t i = 0; function && i < COUNT_OF(lists); i++)
        for (const struct extension *extension = lists[i]; extension->name; extension++)
            if (same_text(extension->name, name) && the_budget())
                return extension->hook;
    return function;
}

static void *CL_API_CALL get_function(const char *name)
{
    return hook_for(name, beneath(NULL)->clGetExtensionFunctionAddress(name));
}

static void *CL_API_CALL get_function_for_platform(cl_platform_id platform, const char *name)
{
    return hook_for(name,
                    beneath(platform)->clGetExtensionFunctionAddressForPlatform(platform, name));
}

void extensions_hook(cl_icd_dispatch *table)
{
    table->clGetExtensionFunctionAddress = get_function;
    table->clGetExtensionFunctionAddressForPlatform = get_function_for_platform;
}
