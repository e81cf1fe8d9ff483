/* Buffers and pipes. Sub-buffers have no storage of their own, and need no hook. */
#include "client/enforce/opencl/allocation.h"
#include "client/enforce/opencl/device_map.h"
#include "client/enforce/opencl/extensions.h"
#include "client/enforce/opencl/storage.h"

#define MEM_LOCATION_HOST_NV 1

static struct allocation buffer_allocation(cl_context context, const cl_mem_properties *properties,
                                           cl_mem_flags flags, size_t size, const void *host_ptr)
{
    return (struct allocation){.context = context,
                               .properties = properties,
                               .flags = flags,
                               .size = size,
                               .host_ptr = host_ptr,
                               .shape = BUDGET_BUFFER};
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host_ptr, cl_int *error)
{
    struct allocation allocation = buffer_allocation(context, nullptr, flags, size, host_ptr);

    if (!allocation_charge(&allocation, error))
        return nullptr;
    storage_provide(&allocation, &flags, &host_ptr);
    return allocation_deliver_object(
        &allocation, beneath(context)->clCreateBuffer(context, flags, size, host_ptr, error),
        error);
}

static cl_mem create_through(typeof(clCreateBufferWithProperties) *create, cl_context context,
                             const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
                             void *host_ptr, cl_int *error)
{
    struct allocation allocation = buffer_allocation(context, properties, flags, size, host_ptr);

    if (!create)
        return refuse(error, CL_INVALID_CONTEXT);
    if (!allocation_charge(&allocation, error))
        return nullptr;
    storage_provide(&allocation, &flags, &host_ptr);
    return allocation_deliver_object(
        &allocation, create(context, properties, flags, size, host_ptr, error), error);
}

static cl_mem CL_API_CALL create_with_properties(cl_context context,
                                                 const cl_mem_properties *properties,
                                                 cl_mem_flags flags, size_t size, void *host_ptr,
                                                 cl_int *error)
{
    return create_through(beneath(context)->clCreateBufferWithProperties, context, properties,
                          flags, size, host_ptr, error);
}

static cl_mem CL_API_CALL create_intel(cl_context context, const cl_mem_properties *properties,
                                       cl_mem_flags flags, size_t size, void *host_ptr,
                                       cl_int *error)
{
    return create_through(extension_beneath(context, "clCreateBufferWithPropertiesINTEL"), context,
                          properties, flags, size, host_ptr, error);
}

static cl_mem CL_API_CALL create_nvidia(cl_context context, cl_mem_flags flags,
                                        cl_bitfield nvidia_flags, size_t size, void *host_ptr,
                                        cl_int *error)
{
    typeof(create_nvidia) *create = extension_beneath(context, "clCreateBufferNV");
    struct allocation allocation = buffer_allocation(
        context, nullptr, flags, nvidia_flags & MEM_LOCATION_HOST_NV ? 0 : size, host_ptr);

    if (!create)
        return refuse(error, CL_INVALID_CONTEXT);
    if (!allocation_charge(&allocation, error))
        return nullptr;
    return allocation_deliver_object(
        &allocation, create(context, flags, nvidia_flags, size, host_ptr, error), error);
}

static cl_mem CL_API_CALL create_pipe(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                                      cl_uint packets, const cl_pipe_properties *properties,
                                      cl_int *error)
{
    struct allocation allocation = {
        .context = context, .size = (uint64_t)packet_size * packets, .shape = BUDGET_BULK};

    if (!allocation_charge(&allocation, error))
        return nullptr;
    return allocation_deliver_object(
        &allocation,
        beneath(context)->clCreatePipe(context, flags, packet_size, packets, properties, error),
        error);
}

/* The last release tells the budget that the memory may go, and that a refund is due. */
static cl_int CL_API_CALL retain_object(cl_mem object)
{
    if (the_budget())
        the_budget()->retain(BUDGET_OPENCL_OBJECT, (uintptr_t)object);
    return beneath(object)->clRetainMemObject(object);
}

static cl_int CL_API_CALL release_object(cl_mem object)
{
    if (the_budget())
        the_budget()->release(BUDGET_OPENCL_OBJECT, (uintptr_t)object);
    return beneath(object)->clReleaseMemObject(object);
}

const struct extension buffer_extensions[] = {
    {"clCreateBufferWithPropertiesINTEL", create_intel},
    {"clCreateBufferNV", create_nvidia},
    {},
};

void buffers_hook(cl_icd_dispatch *table)
{
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_with_properties;
    table->clCreatePipe = create_pipe;
    table->clRetainMemObject = retain_object;
    table->clReleaseMemObject = release_object;
}
