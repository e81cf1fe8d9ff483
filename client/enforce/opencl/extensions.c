#include "client/enforce/opencl/extensions.h"

#include "client/enforce/opencl/device_map.h"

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
    return hook_for(name, beneath(nullptr)->clGetExtensionFunctionAddress(name));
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
