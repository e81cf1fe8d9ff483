#include "client/enforce/opencl/order.h"

#include <stdlib.h>

#include "client/enforce/opencl/roster.h"
#include "proto/allowance.h"

/* cl_khr_external_memory: a list of devices ended by 0, and the kinds of handle to import. */
#define PROPERTY_DEVICE_LIST 0x2051
#define PROPERTY_FIRST_IMPORT 0x2060
#define PROPERTY_LAST_IMPORT 0x2067

/* Intel's flag for a buffer above CL_DEVICE_MAX_MEM_ALLOC_SIZE, and the property for flags. */
#define MEM_ALLOW_UNRESTRICTED_SIZE_INTEL (1 << 23)
#define PROPERTY_FLAGS 0x1101
#define PROPERTY_FLAGS_INTEL 0x10001

#define NVIDIA_ALIGNMENT 512

void *refuse(cl_int *error, cl_int code)
{
    if (error)
        *error = code;
    return NULL;
}

bool context_devices_get(cl_context context, struct context_devices *devices)
{
    __typeof__(clGetContextInfo) *get = beneath(context)->clGetContextInfo;
    size_t size = 0;

    devices->items = devices->few;
    devices->count = 0;
    if (get(context, CL_CONTEXT_DEVICES, sizeof(devices->few), devices->few, &size) != CL_SUCCESS) {
        if (get(context, CL_CONTEXT_DEVICES, 0, NULL, &size) != CL_SUCCESS)
            return true;
        devices->items = malloc(size);
        if (!devices->items || get(context, CL_CONTEXT_DEVICES, size, devices->items, NULL))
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

/* Adds any flags among the properties to the order's. False for memory that is imported. */
static bool read_properties(struct order *order)
{
    for (const cl_mem_properties *at = order->properties; at && at[0]; at += 2) {
        if (at[0] >= PROPERTY_FIRST_IMPORT && at[0] <= PROPERTY_LAST_IMPORT)
            return false;
        if (at[0] == PROPERTY_FLAGS || at[0] == PROPERTY_FLAGS_INTEL)
            order->flags |= at[1];
        if (at[0] == PROPERTY_DEVICE_LIST)
            while (at[1])
                at++;
    }
    return true;
}

static bool lies_over_svm(const struct order *order)
{
    struct budget_charge charge;

    return order->flags & CL_MEM_USE_HOST_PTR &&
           the_budget()->recall(BUDGET_OPENCL_POINTER, (uintptr_t)order->host_ptr, &charge);
}

static bool takes_memory_of(const struct order *order, unsigned account)
{
    struct budget_limits limits;

    if (!(order->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)))
        return true;
    the_budget()->limits(account, &limits);
    return order->flags & CL_MEM_USE_HOST_PTR ? limits.charge_use_host_ptr
                                              : limits.charge_alloc_host_ptr;
}

/*
 * NVIDIA's driver gives a large allocation whole pages, and packs small ones into a page while they
 * fit. It does so at first use, too late for a measurement to bring a refusal.
 */
static uint64_t nvidia_padding(uint64_t size)
{
    if (size > DEVICE_PAGE)
        return -size % DEVICE_PAGE;
    return DEVICE_PAGE / (DEVICE_PAGE / (size + -size % NVIDIA_ALIGNMENT)) - size;
}

static void bill(struct order *order, cl_device_id device)
{
    struct member member = roster_find(device);

    if (!takes_memory_of(order, member.account))
        return;
    budget_include(&order->charge.accounts, member.account);
    order->charge.size = order->size;
    if (member.nvidia)
        order->charge.padding = nvidia_padding(order->size);
}

/* The driver may move an object to any device of its context, so each of them pays. */
static bool draw_up_charge(struct order *order)
{
    struct context_devices devices;

    if (order->device) {
        bill(order, order->device);
        return true;
    }

    bool listed = context_devices_get(order->context, &devices);

    for (size_t i = 0; i < devices.count; i++)
        bill(order, devices.items[i]);
    context_devices_free(&devices);
    return listed;
}

bool order_charge(struct order *order, cl_int *error)
{
    order->charge = (struct budget_charge){.shape = order->shape, .lazy = true};
    if (order->size == 0 || !the_budget() || !read_properties(order) || lies_over_svm(order))
        return true;
    if (order->shape != BUDGET_BULK && order->flags & MEM_ALLOW_UNRESTRICTED_SIZE_INTEL)
        order->charge.shape = BUDGET_OVERSIZE;
    if (!draw_up_charge(order))
        return refuse(error, CL_OUT_OF_HOST_MEMORY);
    if (order->charge.size == 0)
        return true;

    enum budget_verdict verdict = the_budget()->charge(&order->charge);

    if (verdict == BUDGET_TOO_LARGE)
        return refuse(error, CL_INVALID_BUFFER_SIZE);
    return verdict == BUDGET_GRANTED || refuse(error, CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

void order_cancel(const struct order *order)
{
    if (order->charge.size > 0)
        the_budget()->refund(&order->charge);
}

/* An object outlives its last release while commands or sub-buffers use it. */
static void CL_CALLBACK on_destroyed(cl_mem object, void *data)
{
    (void)data;
    the_budget()->settle(BUDGET_OPENCL_OBJECT, (uintptr_t)object);
}

cl_mem order_deliver_object(const struct order *order, cl_mem object, cl_int *error)
{
    if (!object)
        order_cancel(order);
    if (!object || order->charge.size == 0)
        return object;

    cl_int status = beneath(object)->clSetMemObjectDestructorCallback(object, on_destroyed, NULL);

    if (status != CL_SUCCESS) {
        beneath(object)->clReleaseMemObject(object);
        order_cancel(order);
        return refuse(error, status);
    }
    the_budget()->remember(BUDGET_OPENCL_OBJECT, (uintptr_t)object, &order->charge);
    return object;
}

void *order_deliver_pointer(const struct order *order, void *pointer)
{
    if (!pointer)
        order_cancel(order);
    else if (order->charge.size > 0)
        the_budget()->remember(BUDGET_OPENCL_POINTER, (uintptr_t)pointer, &order->charge);
    return pointer;
}
