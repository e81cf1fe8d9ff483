#include "client/enforce/opencl/allocation.h"

#include <stdlib.h>

#include "client/enforce/nvidia_padding.h"

/* cl_khr_external_memory: a list of devices ended by 0, and the kinds of handle to import. */
#define PROPERTY_DEVICE_LIST 0x2051
#define PROPERTY_FIRST_IMPORT 0x2060
#define PROPERTY_LAST_IMPORT 0x2067

/* Intel's flag for a buffer above CL_DEVICE_MAX_MEM_ALLOC_SIZE, and the property for flags. */
#define MEM_ALLOW_UNRESTRICTED_SIZE_INTEL (1 << 23)
#define PROPERTY_FLAGS 0x1101
#define PROPERTY_FLAGS_INTEL 0x10001

#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)

void *refuse(cl_int *error, cl_int code)
{
    if (error)
        *error = code;
    return nullptr;
}

bool context_devices_get(cl_context context, struct context_devices *devices)
{
    typeof(clGetContextInfo) *get = beneath(context)->clGetContextInfo;
    size_t size = 0;

    devices->items = devices->few;
    devices->count = 0;
    if (get(context, CL_CONTEXT_DEVICES, sizeof(devices->few), devices->few, &size) != CL_SUCCESS) {
        if (get(context, CL_CONTEXT_DEVICES, 0, nullptr, &size) != CL_SUCCESS)
            return true;
        devices->items = malloc(size);
        if (!devices->items || get(context, CL_CONTEXT_DEVICES, size, devices->items, nullptr))
            return false;
    }
    devices->count = size / sizeof(cl_device_id);
    return true;
}

void context_devices_free(struct context_devices *devices)
{
    if (devices->items != devices->few)
        free(devices->items);
}

void *extension_beneath(cl_context context, const char *name)
{
    const cl_icd_dispatch *next = beneath(context);
    struct context_devices devices;
    cl_platform_id platform = nullptr;

    /* A driver whose table was taken over has nothing beneath it that would reject nullptr. */
    if (!context)
        return nullptr;
    if (context_devices_get(context, &devices) && devices.count > 0)
        next->clGetDeviceInfo(devices.items[0], CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                              &platform, nullptr);
    context_devices_free(&devices);
    return platform ? next->clGetExtensionFunctionAddressForPlatform(platform, name) : nullptr;
}

/* Adds any flags among the properties to the allocation's. False for memory that is imported. */
static bool read_properties(struct allocation *allocation)
{
    for (const cl_mem_properties *at = allocation->properties; at && at[0]; at += 2) {
        if (at[0] >= PROPERTY_FIRST_IMPORT && at[0] <= PROPERTY_LAST_IMPORT)
            return false;
        if (at[0] == PROPERTY_FLAGS || at[0] == PROPERTY_FLAGS_INTEL)
            allocation->flags |= at[1];
        if (at[0] == PROPERTY_DEVICE_LIST)
            while (at[1])
                at++;
    }
    return true;
}

static bool lies_over_svm(const struct allocation *allocation)
{
    struct budget_charge charge;

    return allocation->flags & CL_MEM_USE_HOST_PTR &&
           the_budget()->recall(BUDGET_OPENCL_POINTER, (uintptr_t)allocation->host_ptr, &charge);
}

static bool takes_memory_of(const struct allocation *allocation, unsigned view)
{
    struct budget_limits limits;

    if (!(allocation->flags & HOST_POINTER_FLAGS))
        return true;
    the_budget()->limits(view, &limits);
    return allocation->flags & CL_MEM_USE_HOST_PTR ? limits.charge_use_host_ptr
                                                   : limits.charge_alloc_host_ptr;
}

/*
 * NVIDIA's OpenCL driver takes memory at first use, too late for a measurement to bring a refusal.
 * So a small allocation also pays its part of what a page full of its like would leave unused.
 */
static uint64_t padding_on_nvidia(uint64_t size)
{
    uint64_t padding = nvidia_padding(size);

    return nvidia_shares_pages(size) ? DEVICE_PAGE / (DEVICE_PAGE / (size + padding)) - size
                                     : padding;
}

static void add_device(struct allocation *allocation, cl_device_id device)
{
    struct mapped_device mapped = device_map_find(device);

    allocation->mapped = mapped;
    allocation->charge.on_cpu &= mapped.cpu;
    /* Rusticl clears each new object, and PoCL puts a copy straight in its final place. */
    allocation->charge.filled =
        mapped.rusticl || (mapped.pocl && allocation->flags & CL_MEM_COPY_HOST_PTR);
    if (!takes_memory_of(allocation, mapped.view))
        return;
    budget_include(&allocation->charge.views, mapped.view);
    allocation->charge.size = allocation->size;
    if (mapped.nvidia)
        allocation->charge.padding = padding_on_nvidia(allocation->size);
}

/* The driver may move an object to any device of its context, so each of them pays. */
static bool compute_charge(struct allocation *allocation)
{
    struct context_devices devices;

    /* Any device that is not a CPU takes this back. */
    allocation->charge.on_cpu = true;
    if (allocation->device) {
        add_device(allocation, allocation->device);
        return true;
    }

    bool listed = context_devices_get(allocation->context, &devices);

    for (size_t i = 0; i < devices.count; i++)
        add_device(allocation, devices.items[i]);
    context_devices_free(&devices);
    return listed;
}

bool allocation_charge(struct allocation *allocation, cl_int *error)
{
    allocation->charge = (struct budget_charge){.shape = allocation->shape, .lazy = true};
    if (allocation->size == 0 || !the_budget() || !read_properties(allocation) ||
        lies_over_svm(allocation))
        return true;
    if (allocation->shape != BUDGET_BULK && allocation->flags & MEM_ALLOW_UNRESTRICTED_SIZE_INTEL)
        allocation->charge.shape = BUDGET_OVERSIZE;
    if (!compute_charge(allocation))
        return refuse(error, CL_OUT_OF_HOST_MEMORY);
    if (allocation->charge.size == 0)
        return true;

    enum budget_verdict verdict = the_budget()->charge(&allocation->charge);

    if (verdict == BUDGET_TOO_LARGE)
        return refuse(error, CL_INVALID_BUFFER_SIZE);
    return verdict == BUDGET_GRANTED || refuse(error, CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

void allocation_cancel(const struct allocation *allocation)
{
    if (allocation->charge.size > 0)
        the_budget()->refund(&allocation->charge);
    free(allocation->storage);
}

/* An object outlives its last release while commands or sub-buffers use it. */
static void CL_CALLBACK on_destroyed(cl_mem object, void *storage)
{
    the_budget()->settle(BUDGET_OPENCL_OBJECT, (uintptr_t)object);
    free(storage);
}

cl_mem allocation_deliver_object(const struct allocation *allocation, cl_mem object, cl_int *error)
{
    if (!object)
        allocation_cancel(allocation);
    if (!object || allocation->charge.size == 0)
        return object;

    cl_int status = beneath(object)->clSetMemObjectDestructorCallback(object, on_destroyed,
                                                                      allocation->storage);

    if (status != CL_SUCCESS) {
        beneath(object)->clReleaseMemObject(object);
        allocation_cancel(allocation);
        return refuse(error, status);
    }
    the_budget()->remember(BUDGET_OPENCL_OBJECT, (uintptr_t)object, &allocation->charge);
    return object;
}

void *allocation_deliver_pointer(const struct allocation *allocation, void *pointer)
{
    struct budget_charge charge = allocation->charge;

    charge.address = charge.on_cpu ? pointer : nullptr;
    charge.filled = false;
    if (!pointer)
        allocation_cancel(allocation);
    else if (charge.size > 0)
        the_budget()->remember(BUDGET_OPENCL_POINTER, (uintptr_t)pointer, &charge);
    return pointer;
}
