/* The entry points for loaders that have layers (cl_loader_layers). */
#include "client/enforce/opencl/dispatch.h"

#include <CL/cl_layer.h>

/* The newest Khronos loader calls these, which older headers lack. */
cl_int CL_API_CALL clInitLayerWithProperties(cl_uint num_entries,
                                             const cl_icd_dispatch *target_dispatch,
                                             cl_uint *num_entries_ret,
                                             const cl_icd_dispatch **layer_dispatch_ret,
                                             const cl_properties *properties);
cl_int CL_API_CALL clDeinitLayer(void);

EXPORTED cl_int CL_API_CALL clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                           void *param_value, size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    static const char name[] = PACKAGE_STRING;
    bool wants_name = param_name == CL_LAYER_NAME;
    size_t size = wants_name ? sizeof(name) : sizeof(version);

    if ((!wants_name && param_name != CL_LAYER_API_VERSION) ||
        (param_value && param_value_size < size))
        return CL_INVALID_VALUE;
    if (param_value)
        memcpy(param_value, wants_name ? (const void *)name : &version, size);
    if (param_value_size_ret)
        *param_value_size_ret = size;
    return CL_SUCCESS;
}

/* This runs under the loader's lock, so the daemon is not asked until the program's first call. */
EXPORTED cl_int CL_API_CALL clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                                        cl_uint *num_entries_ret,
                                        const cl_icd_dispatch **layer_dispatch_ret)
{
    if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret)
        return CL_INVALID_VALUE;
    dispatch_stack_on(target_dispatch, num_entries);
    *num_entries_ret = (cl_uint)min_u64(num_entries, DISPATCH_ENTRIES);
    *layer_dispatch_ret = dispatch_hooks();
    return CL_SUCCESS;
}

EXPORTED cl_int CL_API_CALL clInitLayerWithProperties(
    cl_uint num_entries, const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
    const cl_icd_dispatch **layer_dispatch_ret, [[maybe_unused]] const cl_properties *properties)
{
    return clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}

/* Nothing is torn down: drivers may still call back, and the process's end refunds it. */
EXPORTED cl_int CL_API_CALL clDeinitLayer(void)
{
    return CL_SUCCESS;
}
