/* Charges the driver's own memory: that of contexts, and of the code built in them. */
#include <stdlib.h>

#include "client/enforce/opencl/allocation.h"
#include "client/enforce/opencl/device_map.h"
#include "client/enforce/opencl/visibility.h"

typedef void(CL_CALLBACK *context_notifier)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *program_notifier)(cl_program, void *);

/* False leaves the list for the driver to reject. */
static bool find_views(cl_uint count, const cl_device_id *devices, struct view_set *views)
{
    *views = (struct view_set){};
    if (!devices || !the_budget())
        return false;
    for (cl_uint i = 0; i < count; i++) {
        if (!devices[i])
            return false;
        budget_include(views, device_map_find(devices[i]).view);
    }
    return true;
}

static cl_context CL_API_CALL create_context(const cl_context_properties *properties, cl_uint count,
                                             const cl_device_id *devices, context_notifier notify,
                                             void *data, cl_int *error)
{
    const cl_icd_dispatch *next = beneath(count > 0 && devices ? devices[0] : nullptr);
    struct view_set views;
    bool charged = find_views(count, devices, &views);

    if (charged && !the_budget()->begin_context(&views))
        return refuse(error, CL_OUT_OF_RESOURCES);

    cl_context context = next->clCreateContext(properties, count, devices, notify, data, error);

    if (!charged || the_budget()->end_context(&views) || !context)
        return context;
    next->clReleaseContext(context);
    the_budget()->refund_owned((uintptr_t)context);
    return refuse(error, CL_OUT_OF_RESOURCES);
}

static const cl_context_properties *find_platform(const cl_context_properties *properties)
{
    for (; properties && properties[0]; properties += 2)
        if (properties[0] == CL_CONTEXT_PLATFORM)
            return &properties[1];
    return nullptr;
}

static cl_context CL_API_CALL create_context_from_type(const cl_context_properties *properties,
                                                       cl_device_type type, context_notifier notify,
                                                       void *data, cl_int *error)
{
    const cl_context_properties *named = find_platform(properties);
    cl_platform_id platform = named ? nullptr : visibility_default_platform();
    struct visible_cl_devices list = {};
    cl_context context;

    if (named)
        memcpy(&platform, named, sizeof(cl_platform_id));

    /* With a null platform named, or no device to be had, the error is the driver's to give. */
    if (the_budget() && (platform || !named))
        visibility_list(platform, type, &list);
    if (list.count > 0)
        context = create_context(properties, list.count, list.items, notify, data, error);
    else if (list.n_hidden > 0)
        context = refuse(error, CL_DEVICE_NOT_FOUND);
    else
        context = beneath(platform)->clCreateContextFromType(properties, type, notify, data, error);
    free(list.items);
    return context;
}

static void measure(void)
{
    if (the_budget())
        the_budget()->measure();
}

static cl_int CL_API_CALL release_context(cl_context context)
{
    const cl_icd_dispatch *next = beneath(context);
    cl_uint references = 0;

    next->clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof(references), &references,
                           nullptr);

    cl_int status = next->clReleaseContext(context);

    if (references == 1 && the_budget())
        the_budget()->refund_owned((uintptr_t)context);
    return status;
}

static cl_int CL_API_CALL build_program(cl_program program, cl_uint count,
                                        const cl_device_id *devices, const char *options,
                                        program_notifier notify, void *data)
{
    cl_int status =
        beneath(program)->clBuildProgram(program, count, devices, options, notify, data);

    measure();
    return status;
}

static cl_program CL_API_CALL link_program(cl_context context, cl_uint count,
                                           const cl_device_id *devices, const char *options,
                                           cl_uint n_inputs, const cl_program *inputs,
                                           program_notifier notify, void *data, cl_int *error)
{
    cl_program program = beneath(context)->clLinkProgram(context, count, devices, options, n_inputs,
                                                         inputs, notify, data, error);

    measure();
    return program;
}

void contexts_hook(cl_icd_dispatch *table)
{
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clReleaseContext = release_context;
    table->clBuildProgram = build_program;
    table->clLinkProgram = link_program;
}
