/* Buffers, images and pipes. */
#include "tests/support/sim/icd.h"

#include <pthread.h>
#include <stdlib.h>

#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)
#define CL_MEM_LOCATION_HOST_NV 1

typedef void(CL_CALLBACK *destructor_function)(cl_mem, void *);

struct destructor {
    destructor_function function;
    void *data;
    struct destructor *older;
};

static json_object *traits_of(cl_context context)
{
    return context->devices.items[0]->traits;
}

static cl_mem storage_of(cl_mem memory)
{
    while (memory->parent)
        memory = memory->parent;
    return memory;
}

struct contents *memory_contents(cl_mem memory)
{
    return &storage_of(memory)->contents;
}

cl_int memory_commit(cl_mem memory, cl_device_id device)
{
    cl_mem storage = storage_of(memory);
    const struct device_list *devices = &storage->context->devices;

    for (size_t i = 0; i < devices->count; i++)
        if (devices->items[i] == device)
            return place(&storage->placements[i], device, storage->size, storage->stays_in_host)
                       ? CL_SUCCESS
                       : CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return CL_INVALID_CONTEXT;
}

/* Callbacks run newest first, and before the storage is freed. */
static void destroy(cl_mem memory)
{
    for (struct destructor *destructor; (destructor = memory->destructors); free(destructor)) {
        memory->destructors = destructor->older;
        destructor->function(memory, destructor->data);
    }
    for (size_t i = 0; i < DEVICES_MAX; i++)
        unplace(&memory->placements[i]);
    contents_clear(&memory->contents);
    if (memory->parent)
        dispatch.clReleaseMemObject(memory->parent);
    dispatch.clReleaseContext(memory->context);
    free(memory);
}

static void *destroy_late(void *object)
{
    cl_mem memory = object;

    sleep_ms(number_of(traits_of(memory->context), "late_callback_ms"));
    destroy(memory);
    return nullptr;
}

static cl_int release_memory(cl_mem memory)
{
    pthread_t thread;

    if (!object_drop(memory))
        return CL_SUCCESS;
    if (!memory->destructors || !number_of(traits_of(memory->context), "late_callback_ms"))
        destroy(memory);
    else if (pthread_create(&thread, nullptr, destroy_late, memory) || pthread_detach(thread))
        give_up("no thread for a late callback");
    return CL_SUCCESS;
}

static cl_int retain_memory(cl_mem memory)
{
    return object_retain(memory);
}

static cl_int set_destructor(cl_mem memory, destructor_function function, void *data)
{
    struct destructor *destructor = allocate(sizeof *destructor);

    *destructor = (struct destructor){function, data, memory->destructors};
    memory->destructors = destructor;
    return CL_SUCCESS;
}

static cl_mem memory_new(cl_context context, cl_mem_object_type type, cl_mem_flags flags,
                         size_t size, cl_int *error)
{
    cl_mem memory = object_new(sizeof *memory, error);

    object_retain(context);
    memory->context = context;
    memory->type = type;
    memory->flags = flags;
    memory->size = size;
    memory->stays_in_host =
        flags & HOST_POINTER_FLAGS && flag_of(traits_of(context), "host_pointers_stay_in_host");
    return memory;
}

/* A driver that is not lazy allocates at once, if it knows on which device. */
static cl_mem give_storage(cl_mem memory, void *host_pointer, cl_int *error)
{
    cl_context context = memory->context;

    if (!host_pointer != !(memory->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR))) {
        destroy(memory);
        return refuse(CL_INVALID_HOST_PTR, error);
    }
    if (context->devices.count == 1 && !flag_of(traits_of(context), "lazy") &&
        memory_commit(memory, context->devices.items[0]) != CL_SUCCESS) {
        destroy(memory);
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, error);
    }
    if (memory->flags & CL_MEM_USE_HOST_PTR)
        memory->contents.host_pointer = host_pointer;
    else if (host_pointer)
        contents_write(&memory->contents, 0, memory->size, host_pointer);
    return memory;
}

static cl_mem borrow_storage(cl_mem memory, cl_mem parent, size_t origin)
{
    retain_memory(parent);
    memory->parent = parent;
    memory->origin = parent->origin + origin;
    return memory;
}

static bool accepts_buffer(cl_context context, size_t size, cl_mem_flags flags)
{
    size_t judges = flag_of(traits_of(context), "first_device_judges") ? 1 : context->devices.count;

    for (size_t i = 0; size && i < judges; i++)
        if (device_accepts_size(context->devices.items[i], size, flags) ||
            flag_of(context->devices.items[i]->traits, "accepts_any_buffer"))
            return true;
    return false;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host_pointer,
                            cl_int *error)
{
    if (!accepts_buffer(context, size, flags))
        return refuse(CL_INVALID_BUFFER_SIZE, error);
    return give_storage(memory_new(context, CL_MEM_OBJECT_BUFFER, flags, size, error), host_pointer,
                        error);
}

static cl_mem create_buffer_with_properties(cl_context context, const cl_mem_properties *properties,
                                            cl_mem_flags flags, size_t size, void *host_pointer,
                                            cl_int *error)
{
    return create_buffer(context, flags, size, host_pointer, error);
}

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                               size_t size, void *host_pointer, cl_int *error)
{
    cl_mem buffer = create_buffer(context, flags, size, host_pointer, error);

    if (buffer)
        buffer->stays_in_host = nv_flags & CL_MEM_LOCATION_HOST_NV;
    return buffer;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *info, cl_int *error)
{
    const cl_buffer_region *region = info;

    if (add_capped(region->origin, region->size) > parent->size)
        return refuse(CL_INVALID_VALUE, error);
    return borrow_storage(
        memory_new(parent->context, CL_MEM_OBJECT_BUFFER, flags, region->size, error), parent,
        region->origin);
}

static const cl_image_format image_formats[] = {
    {CL_R, CL_UNORM_INT8},    {CL_R, CL_UNSIGNED_INT8},    {CL_R, CL_FLOAT},
    {CL_RGBA, CL_UNORM_INT8}, {CL_RGBA, CL_UNSIGNED_INT8}, {CL_RGBA, CL_FLOAT},
};

/* 0 for a format that is not supported. */
static size_t element_size(const cl_image_format *format)
{
    size_t channels = format->image_channel_order == CL_RGBA ? 4 : 1;

    for (size_t i = 0; i < COUNT_OF(image_formats); i++)
        if (memcmp(format, &image_formats[i], sizeof *format) == 0)
            return channels * (format->image_channel_data_type == CL_FLOAT ? 4 : 1);
    return 0;
}

static uint64_t element_count(const cl_image_desc *image)
{
    switch (image->image_type) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
        return mul_capped(image->image_width, image->image_array_size);
    case CL_MEM_OBJECT_IMAGE2D:
        return mul_capped(image->image_width, image->image_height);
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
        return mul_capped(mul_capped(image->image_width, image->image_height),
                          image->image_array_size);
    case CL_MEM_OBJECT_IMAGE3D:
        return mul_capped(mul_capped(image->image_width, image->image_height), image->image_depth);
    default:
        return image->image_width;
    }
}

/* No driver checks an image against the largest buffer. */
static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *description, void *host_pointer, cl_int *error)
{
    uint64_t size = mul_capped(element_count(description), element_size(format));

    if (!element_size(format))
        return refuse(CL_IMAGE_FORMAT_NOT_SUPPORTED, error);
    if (size == 0 || size == UINT64_MAX)
        return refuse(CL_INVALID_IMAGE_SIZE, error);

    cl_mem image = memory_new(context, description->image_type, flags, size, error);
    image->element_size = element_size(format);
    return description->buffer ? borrow_storage(image, description->buffer, 0)
                               : give_storage(image, host_pointer, error);
}

static cl_mem create_image_with_properties(cl_context context, const cl_mem_properties *properties,
                                           cl_mem_flags flags, const cl_image_format *format,
                                           const cl_image_desc *description, void *host_pointer,
                                           cl_int *error)
{
    return create_image(context, flags, format, description, host_pointer, error);
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                              size_t width, size_t height, size_t pitch, void *host_pointer,
                              cl_int *error)
{
    cl_image_desc image = {CL_MEM_OBJECT_IMAGE2D, width, .image_height = height};

    return create_image(context, flags, format, &image, host_pointer, error);
}

static cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                              size_t width, size_t height, size_t depth, size_t row_pitch,
                              size_t slice_pitch, void *host_pointer, cl_int *error)
{
    cl_image_desc image = {CL_MEM_OBJECT_IMAGE3D, width, height, .image_depth = depth};

    return create_image(context, flags, format, &image, host_pointer, error);
}

static cl_int get_image_formats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                                cl_uint room, cl_image_format *formats, cl_uint *count)
{
    if (formats)
        memcpy(formats, image_formats, min_u64(room, COUNT_OF(image_formats)) * sizeof *formats);
    if (count)
        *count = COUNT_OF(image_formats);
    return CL_SUCCESS;
}

static cl_int get_image_info(cl_mem image, cl_image_info name, size_t room, void *value,
                             size_t *size)
{
    if (name != CL_IMAGE_ELEMENT_SIZE)
        return CL_INVALID_VALUE;
    return ANSWER(((struct query){room, value, size}), size_t, image->element_size);
}

static cl_mem create_pipe(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                          cl_uint packets, const cl_pipe_properties *properties, cl_int *error)
{
    size_t size = (size_t)packet_size * packets;

    if (!accepts_buffer(context, size, 0))
        return refuse(CL_INVALID_PIPE_SIZE, error);
    return give_storage(memory_new(context, CL_MEM_OBJECT_PIPE, flags, size, error), nullptr,
                        error);
}

static cl_int get_memory_info(cl_mem memory, cl_mem_info name, size_t room, void *value,
                              size_t *size)
{
    struct query query = {room, value, size};

    switch (name) {
    case CL_MEM_TYPE:
        return ANSWER(query, cl_mem_object_type, memory->type);
    case CL_MEM_FLAGS:
        return ANSWER(query, cl_mem_flags, memory->flags);
    case CL_MEM_SIZE:
        return ANSWER(query, size_t, memory->size);
    case CL_MEM_HOST_PTR:
        return ANSWER(query, void *, memory->contents.host_pointer);
    case CL_MEM_REFERENCE_COUNT:
        return ANSWER(query, cl_uint, memory->object.references);
    case CL_MEM_CONTEXT:
        return ANSWER(query, cl_context, memory->context);
    case CL_MEM_ASSOCIATED_MEMOBJECT:
        return ANSWER(query, cl_mem, memory->parent);
    case CL_MEM_OFFSET:
        return ANSWER(query, size_t, memory->origin);
    default:
        return CL_INVALID_VALUE;
    }
}

void *memory_find_extension(const char *name)
{
    if (same_text(name, "clCreateBufferNV"))
        return create_buffer_nv;
    if (same_text(name, "clCreateBufferWithPropertiesINTEL"))
        return create_buffer_with_properties;
    if (same_text(name, "clCreateImageWithPropertiesINTEL"))
        return create_image_with_properties;
    return nullptr;
}

void memory_install(void)
{
    dispatch.clCreateBuffer = create_buffer;
    dispatch.clCreateSubBuffer = create_sub_buffer;
    dispatch.clCreateImage = create_image;
    dispatch.clCreateImage2D = create_image_2d;
    dispatch.clCreateImage3D = create_image_3d;
    dispatch.clCreatePipe = create_pipe;
    dispatch.clRetainMemObject = retain_memory;
    dispatch.clReleaseMemObject = release_memory;
    dispatch.clSetMemObjectDestructorCallback = set_destructor;
    dispatch.clGetMemObjectInfo = get_memory_info;
    dispatch.clGetImageInfo = get_image_info;
    dispatch.clGetSupportedImageFormats = get_image_formats;
    /* AMD's table ends before these, so that calling one crashes. */
    if (flag_of(driver, "table_ends_at_2_2"))
        return;
    dispatch.clCreateBufferWithProperties = create_buffer_with_properties;
    dispatch.clCreateImageWithProperties = create_image_with_properties;
}
