#include "client/enforce/opencl/image_size.h"

#include "client/enforce/opencl/allocation.h"

#define N_DIMENSIONS 3

/* The device's limit on each dimension of an image; 0 for one that the type lacks. */
static const struct shape {
    cl_mem_object_type type;
    cl_device_info limits[N_DIMENSIONS];
} shapes[] = {
    {CL_MEM_OBJECT_IMAGE1D, {CL_DEVICE_IMAGE2D_MAX_WIDTH}},
    {CL_MEM_OBJECT_IMAGE1D_ARRAY, {CL_DEVICE_IMAGE2D_MAX_WIDTH, 0, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE}},
    {CL_MEM_OBJECT_IMAGE2D, {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT}},
    {CL_MEM_OBJECT_IMAGE2D_ARRAY,
     {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE}},
    {CL_MEM_OBJECT_IMAGE3D,
     {CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_DEPTH}},
};

static uint64_t channels_of(cl_channel_order order)
{
    switch (order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH:
        return 1;
    case CL_RG:
    case CL_RA:
    case CL_Rx:
        return 2;
    case CL_RGB:
    case CL_RGx:
    case CL_sRGB:
        return 3;
    case CL_RGBA:
    case CL_BGRA:
    case CL_ARGB:
    case CL_ABGR:
    case CL_RGBx:
    case CL_sRGBx:
    case CL_sRGBA:
    case CL_sBGRA:
        return 4;
    default:
        return 0;
    }
}

static uint64_t element_size(const cl_image_format *format)
{
    uint64_t channels = channels_of(format->image_channel_order);

    switch (format->image_channel_data_type) {
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8:
        return channels;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT:
        return 2 * channels;
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT:
        return 4 * channels;
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555:
        return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2:
        return 4;
    default:
        return 0;
    }
}

/* The image's count of pixels, or 0 if the device cannot have one so large. */
static uint64_t pixels_on(cl_device_id device, const struct shape *shape, const cl_image_desc *desc)
{
    const size_t extents[N_DIMENSIONS] = {
        desc->image_width,
        desc->image_height,
        shape->type == CL_MEM_OBJECT_IMAGE3D ? desc->image_depth : desc->image_array_size,
    };
    uint64_t pixels = 1;

    for (size_t i = 0; i < N_DIMENSIONS; i++) {
        size_t most = 0;

        if (!shape->limits[i])
            continue;
        beneath(device)->clGetDeviceInfo(device, shape->limits[i], sizeof(most), &most, nullptr);
        pixels = extents[i] <= most ? mul_capped(pixels, extents[i]) : 0;
    }
    return pixels;
}

uint64_t image_size(cl_context context, const cl_image_format *format, const cl_image_desc *desc)
{
    struct context_devices devices;
    uint64_t pixels = 0;

    if (!format || !desc || desc->buffer)
        return 0;
    context_devices_get(context, &devices);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        for (size_t i = 0; shape->type == desc->image_type && i < devices.count && !pixels; i++)
            pixels = pixels_on(devices.items[i], shape, desc);
    context_devices_free(&devices);
    return mul_capped(pixels, element_size(format));
}
