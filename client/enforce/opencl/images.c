/* Images, by each of the five calls that make one. */
#include "client/enforce/opencl/allocation.h"
#include "client/enforce/opencl/extensions.h"
#include "client/enforce/opencl/image_size.h"
#include "client/enforce/opencl/storage.h"

static struct allocation image_allocation(cl_context context, cl_mem_flags flags,
                                          const cl_image_format *format, const cl_image_desc *desc,
                                          const void *host_ptr)
{
    return (struct allocation){.context = context,
                               .flags = flags,
                               .host_ptr = host_ptr,
                               .size = image_size(context, format, desc),
                               .shape = BUDGET_BULK};
}

/* Only PoCL is known to use a host pointer in place, and in these orders to add no padding. */
static void provide_storage(struct allocation *allocation, const cl_image_format *format,
                            const cl_image_desc *desc, cl_mem_flags *flags, void **host_ptr)
{
    if (allocation->charge.size == 0 || !allocation->mapped.pocl || desc->image_row_pitch ||
        desc->image_slice_pitch || desc->num_mip_levels)
        return;

    cl_channel_order order = format->image_channel_order;
    if (order == CL_R || order == CL_RG || order == CL_RGBA || order == CL_BGRA)
        storage_provide(allocation, flags, host_ptr);
}

/* What the driver took beyond the estimate, for a pitch or a format of its own, is charged. */
static cl_mem deliver(struct allocation *allocation, const cl_image_desc *desc, cl_mem image,
                      cl_int *error)
{
    size_t size = 0;

    if (image && !desc->buffer && !allocation->storage)
        beneath(image)->clGetMemObjectInfo(image, CL_MEM_SIZE, sizeof(size), &size, nullptr);
    if (size > allocation->size) {
        allocation_cancel(allocation);
        allocation->size = size;
        if (!allocation_charge(allocation, error)) {
            beneath(image)->clReleaseMemObject(image);
            return nullptr;
        }
    }
    return allocation_deliver_object(allocation, image, error);
}

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *desc,
                                       void *host_ptr, cl_int *error)
{
    struct allocation allocation = image_allocation(context, flags, format, desc, host_ptr);

    if (!allocation_charge(&allocation, error))
        return nullptr;
    provide_storage(&allocation, format, desc, &flags, &host_ptr);
    return deliver(&allocation, desc,
                   beneath(context)->clCreateImage(context, flags, format, desc, host_ptr, error),
                   error);
}

static cl_mem create_through(typeof(clCreateImageWithProperties) *create, cl_context context,
                             const cl_mem_properties *properties, cl_mem_flags flags,
                             const cl_image_format *format, const cl_image_desc *desc,
                             void *host_ptr, cl_int *error)
{
    if (!create)
        return refuse(error, CL_INVALID_CONTEXT);

    struct allocation allocation = image_allocation(context, flags, format, desc, host_ptr);

    allocation.properties = properties;
    if (!allocation_charge(&allocation, error))
        return nullptr;
    provide_storage(&allocation, format, desc, &flags, &host_ptr);
    return deliver(&allocation, desc,
                   create(context, properties, flags, format, desc, host_ptr, error), error);
}

static cl_mem CL_API_CALL create_with_properties(cl_context context,
                                                 const cl_mem_properties *properties,
                                                 cl_mem_flags flags, const cl_image_format *format,
                                                 const cl_image_desc *desc, void *host_ptr,
                                                 cl_int *error)
{
    return create_through(beneath(context)->clCreateImageWithProperties, context, properties, flags,
                          format, desc, host_ptr, error);
}

static cl_mem CL_API_CALL create_intel(cl_context context, const cl_mem_properties *properties,
                                       cl_mem_flags flags, const cl_image_format *format,
                                       const cl_image_desc *desc, void *host_ptr, cl_int *error)
{
    return create_through(extension_beneath(context, "clCreateImageWithPropertiesINTEL"), context,
                          properties, flags, format, desc, host_ptr, error);
}

static cl_mem CL_API_CALL create_2d(cl_context context, cl_mem_flags flags,
                                    const cl_image_format *format, size_t width, size_t height,
                                    size_t row_pitch, void *host_ptr, cl_int *error)
{
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                          .image_width = width,
                          .image_height = height,
                          .image_row_pitch = row_pitch};
    struct allocation allocation = image_allocation(context, flags, format, &desc, host_ptr);

    if (!allocation_charge(&allocation, error))
        return nullptr;
    provide_storage(&allocation, format, &desc, &flags, &host_ptr);
    return deliver(&allocation, &desc,
                   beneath(context)->clCreateImage2D(context, flags, format, width, height,
                                                     row_pitch, host_ptr, error),
                   error);
}

static cl_mem CL_API_CALL create_3d(cl_context context, cl_mem_flags flags,
                                    const cl_image_format *format, size_t width, size_t height,
                                    size_t depth, size_t row_pitch, size_t slice_pitch,
                                    void *host_ptr, cl_int *error)
{
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                          .image_width = width,
                          .image_height = height,
                          .image_depth = depth,
                          .image_row_pitch = row_pitch,
                          .image_slice_pitch = slice_pitch};
    struct allocation allocation = image_allocation(context, flags, format, &desc, host_ptr);

    if (!allocation_charge(&allocation, error))
        return nullptr;
    provide_storage(&allocation, format, &desc, &flags, &host_ptr);
    return deliver(&allocation, &desc,
                   beneath(context)->clCreateImage3D(context, flags, format, width, height, depth,
                                                     row_pitch, slice_pitch, host_ptr, error),
                   error);
}

const struct extension image_extensions[] = {
    {"clCreateImageWithPropertiesINTEL", create_intel},
    {},
};

void images_hook(cl_icd_dispatch *table)
{
    table->clCreateImage = create_image;
    table->clCreateImageWithProperties = create_with_properties;
    table->clCreateImage2D = create_2d;
    table->clCreateImage3D = create_3d;
}
