/* Shared virtual memory, and Intel's unified shared memory. Both take their memory at once. */
#include "tests/support/sim/icd.h"

#include <sys/mman.h>

#define CL_MEM_FLAGS_INTEL 0x10001

/* Lies just before the pointer handed out. */
struct header {
    size_t size;
    struct placement placement;
};

#define HEADER_ROOM 4096

/* Pages that nobody touches cost nothing. */
static void *pointer_new(cl_device_id device, size_t size, bool in_host)
{
    struct header header = {.size = size};

    if (!place(&header.placement, device, size, in_host))
        return nullptr;

    char *mapping = mmap(nullptr, HEADER_ROOM + size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        give_up("no address space for shared memory");
    memcpy(mapping, &header, sizeof header);
    return mapping + HEADER_ROOM;
}

static void svm_free(cl_context context, void *pointer)
{
    if (!pointer)
        return;

    struct header *header = (void *)((char *)pointer - HEADER_ROOM);
    unplace(&header->placement);
    munmap(header, HEADER_ROOM + header->size);
}

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    for (size_t i = 0; i < context->devices.count; i++)
        if (!size || !device_accepts_size(context->devices.items[i], size, flags))
            return nullptr;
    return pointer_new(context->devices.items[0], size, false);
}

static cl_int
enqueue_svm_free(cl_command_queue queue, cl_uint count, void *pointers[],
                 void(CL_CALLBACK *function)(cl_command_queue, cl_uint, void *[], void *),
                 void *data, cl_uint waits, const cl_event *wait_list, cl_event *event)
{
    if (function)
        function(queue, count, pointers, data);
    else
        for (size_t i = 0; i < count; i++)
            svm_free(queue->context, pointers[i]);
    return command_done(event);
}

static cl_mem_flags flags_among(const cl_mem_properties_intel *properties)
{
    for (; properties && properties[0]; properties += 2)
        if (properties[0] == CL_MEM_FLAGS_INTEL)
            return properties[1];
    return 0;
}

/* With no device, the memory is the host's. */
static void *usm_alloc(cl_context context, cl_device_id device,
                       const cl_mem_properties_intel *properties, size_t size, cl_uint alignment,
                       cl_int *error)
{
    cl_device_id judge = device ? device : context->devices.items[0];

    if (!size || !device_accepts_size(judge, size, flags_among(properties)))
        return refuse(CL_INVALID_BUFFER_SIZE, error);

    void *pointer = pointer_new(judge, size, !device);
    if (error)
        *error = pointer ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
    return pointer;
}

static void *usm_host_alloc(cl_context context, const cl_mem_properties_intel *properties,
                            size_t size, cl_uint alignment, cl_int *error)
{
    return usm_alloc(context, nullptr, properties, size, alignment, error);
}

static cl_int usm_free(cl_context context, void *pointer)
{
    svm_free(context, pointer);
    return CL_SUCCESS;
}

void *pointers_find_extension(const char *name)
{
    static const struct {
        const char *name;
        void *function;
    } functions[] = {
        {"clHostMemAllocINTEL", usm_host_alloc},
        {"clDeviceMemAllocINTEL", usm_alloc},
        {"clSharedMemAllocINTEL", usm_alloc},
        {"clMemFreeINTEL", usm_free},
        {"clMemBlockingFreeINTEL", usm_free},
        {"clSVMAllocARM", svm_alloc},
        {"clSVMFreeARM", svm_free},
        {"clEnqueueSVMFreeARM", enqueue_svm_free},
    };

    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (same_text(name, functions[i].name))
            return functions[i].function;
    return nullptr;
}

void pointers_install(void)
{
    dispatch.clSVMAlloc = svm_alloc;
    dispatch.clSVMFree = svm_free;
    dispatch.clEnqueueSVMFree = enqueue_svm_free;
}
