/* Memory that comes as a pointer: SVM, in its core and Arm forms, and Intel's USM. */
#include "client/enforce/opencl/allocation.h"
#include "client/enforce/opencl/device_map.h"
#include "client/enforce/opencl/extensions.h"

typedef void(CL_CALLBACK *svm_freer)(cl_command_queue, cl_uint, void *[], void *);

/* A pointer is forgotten before it is freed, since another thread may get the same one at once. */
static bool forget(const void *pointer, struct budget_charge *charge)
{
    return the_budget() && the_budget()->forget(BUDGET_OPENCL_POINTER, (uintptr_t)pointer, charge);
}

static void *svm_alloc_through(typeof(clSVMAlloc) *allocate, cl_context context,
                               cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    struct allocation allocation = {
        .context = context, .flags = flags, .size = size, .shape = BUDGET_SVM};

    if (!allocate || !allocation_charge(&allocation, nullptr))
        return nullptr;
    return allocation_deliver_pointer(&allocation, allocate(context, flags, size, alignment));
}

static void svm_free_through(typeof(clSVMFree) *release, cl_context context, void *pointer)
{
    struct budget_charge charge;

    if (!release)
        return;

    /*
     * Keep a pending refund visible throughout, so that an allocation which needs it still waits.
     */
    if (context && the_budget() &&
        !the_budget()->release(BUDGET_OPENCL_POINTER, (uintptr_t)pointer))
        the_budget()->settle(BUDGET_OPENCL_POINTER, (uintptr_t)pointer);

    bool charged = context && forget(pointer, &charge);

    release(context, pointer);
    if (charged)
        the_budget()->refund(&charge);
}

static void *CL_API_CALL svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t size,
                                   cl_uint alignment)
{
    return svm_alloc_through(beneath(context)->clSVMAlloc, context, flags, size, alignment);
}

static void *CL_API_CALL svm_alloc_arm(cl_context context, cl_svm_mem_flags flags, size_t size,
                                       cl_uint alignment)
{
    return svm_alloc_through(extension_beneath(context, "clSVMAllocARM"), context, flags, size,
                             alignment);
}

static void CL_API_CALL svm_free(cl_context context, void *pointer)
{
    svm_free_through(beneath(context)->clSVMFree, context, pointer);
}

static void CL_API_CALL svm_free_arm(cl_context context, void *pointer)
{
    svm_free_through(extension_beneath(context, "clSVMFreeARM"), context, pointer);
}

/* Left to itself the driver would free these unseen, so it is given a function to do it with. */
static void CL_CALLBACK free_queued(cl_command_queue, cl_uint count, void *pointers[],
                                    void *context)
{
    for (cl_uint i = 0; i < count; i++)
        svm_free(context, pointers[i]);
}

static void CL_CALLBACK free_queued_arm(cl_command_queue, cl_uint count, void *pointers[],
                                        void *context)
{
    for (cl_uint i = 0; i < count; i++)
        svm_free_arm(context, pointers[i]);
}

static cl_context context_of(cl_command_queue queue)
{
    cl_context context = nullptr;

    if (queue)
        beneath(queue)->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context,
                                              nullptr);
    return context;
}

static cl_int enqueue_free_through(typeof(clEnqueueSVMFree) *enqueue, cl_command_queue queue,
                                   cl_uint count, void *pointers[], svm_freer freer, void *data,
                                   cl_uint n_waits, const cl_event *waits, cl_event *event)
{
    cl_uint n_known = pointers && the_budget() ? count : 0;

    /* The refunds fall due first, since the command may run before the call returns. */
    for (cl_uint i = 0; i < n_known; i++)
        the_budget()->release(BUDGET_OPENCL_POINTER, (uintptr_t)pointers[i]);

    cl_int status = enqueue(queue, count, pointers, freer, data, n_waits, waits, event);

    for (cl_uint i = 0; status != CL_SUCCESS && i < n_known; i++)
        the_budget()->retain(BUDGET_OPENCL_POINTER, (uintptr_t)pointers[i]);
    return status;
}

static cl_int CL_API_CALL enqueue_svm_free(cl_command_queue queue, cl_uint count, void *pointers[],
                                           svm_freer freer, void *data, cl_uint n_waits,
                                           const cl_event *waits, cl_event *event)
{
    if (!freer && the_budget()) {
        freer = free_queued;
        data = context_of(queue);
    }
    return enqueue_free_through(beneath(queue)->clEnqueueSVMFree, queue, count, pointers, freer,
                                data, n_waits, waits, event);
}

static cl_int CL_API_CALL enqueue_svm_free_arm(cl_command_queue queue, cl_uint count,
                                               void *pointers[], svm_freer freer, void *data,
                                               cl_uint n_waits, const cl_event *waits,
                                               cl_event *event)
{
    cl_context context = context_of(queue);
    typeof(clEnqueueSVMFree) *enqueue = extension_beneath(context, "clEnqueueSVMFreeARM");

    if (!enqueue)
        return CL_INVALID_COMMAND_QUEUE;
    return enqueue_free_through(enqueue, queue, count, pointers, freer ? freer : free_queued_arm,
                                freer ? data : context, n_waits, waits, event);
}

/* USM has an error of its own for a lack of memory. */
static bool charge_usm(struct allocation *allocation, const void *allocate, cl_int *error)
{
    cl_int code = CL_INVALID_CONTEXT;

    allocation->shape = BUDGET_BUFFER;
    if (allocate && allocation_charge(allocation, &code))
        return true;
    return refuse(error, code == CL_MEM_OBJECT_ALLOCATION_FAILURE ? CL_OUT_OF_RESOURCES : code);
}

static void *CL_API_CALL host_alloc(cl_context context, const cl_mem_properties *properties,
                                    size_t size, cl_uint alignment, cl_int *error)
{
    clHostMemAllocINTEL_fn allocate = extension_beneath(context, "clHostMemAllocINTEL");
    struct allocation allocation = {
        .context = context, .flags = CL_MEM_ALLOC_HOST_PTR, .properties = properties, .size = size};

    if (!charge_usm(&allocation, allocate, error))
        return nullptr;
    return allocation_deliver_pointer(&allocation,
                                      allocate(context, properties, size, alignment, error));
}

static void *usm_alloc(const char *name, cl_context context, cl_device_id device,
                       const cl_mem_properties *properties, size_t size, cl_uint alignment,
                       cl_int *error)
{
    clDeviceMemAllocINTEL_fn allocate = extension_beneath(context, name);
    struct allocation allocation = {
        .context = context, .device = device, .properties = properties, .size = size};

    if (!charge_usm(&allocation, allocate, error))
        return nullptr;
    return allocation_deliver_pointer(
        &allocation, allocate(context, device, properties, size, alignment, error));
}

static void *CL_API_CALL device_alloc(cl_context context, cl_device_id device,
                                      const cl_mem_properties *properties, size_t size,
                                      cl_uint alignment, cl_int *error)
{
    return usm_alloc("clDeviceMemAllocINTEL", context, device, properties, size, alignment, error);
}

static void *CL_API_CALL shared_alloc(cl_context context, cl_device_id device,
                                      const cl_mem_properties *properties, size_t size,
                                      cl_uint alignment, cl_int *error)
{
    return usm_alloc("clSharedMemAllocINTEL", context, device, properties, size, alignment, error);
}

static cl_int usm_free_through(const char *name, cl_context context, void *pointer)
{
    clMemFreeINTEL_fn release = extension_beneath(context, name);
    struct budget_charge charge;

    if (!release)
        return CL_INVALID_CONTEXT;

    bool charged = forget(pointer, &charge);
    cl_int status = release(context, pointer);

    if (charged && status == CL_SUCCESS)
        the_budget()->refund(&charge);
    else if (charged)
        the_budget()->remember(BUDGET_OPENCL_POINTER, (uintptr_t)pointer, &charge);
    return status;
}

static cl_int CL_API_CALL usm_free(cl_context context, void *pointer)
{
    return usm_free_through("clMemFreeINTEL", context, pointer);
}

static cl_int CL_API_CALL usm_blocking_free(cl_context context, void *pointer)
{
    return usm_free_through("clMemBlockingFreeINTEL", context, pointer);
}

const struct extension pointer_extensions[] = {
    {"clSVMAllocARM", svm_alloc_arm},
    {"clSVMFreeARM", svm_free_arm},
    {"clEnqueueSVMFreeARM", enqueue_svm_free_arm},
    {"clHostMemAllocINTEL", host_alloc},
    {"clDeviceMemAllocINTEL", device_alloc},
    {"clSharedMemAllocINTEL", shared_alloc},
    {"clMemFreeINTEL", usm_free},
    {"clMemBlockingFreeINTEL", usm_blocking_free},
    {},
};

void pointers_hook(cl_icd_dispatch *table)
{
    table->clSVMAlloc = svm_alloc;
    table->clSVMFree = svm_free;
    table->clEnqueueSVMFree = enqueue_svm_free;
}
