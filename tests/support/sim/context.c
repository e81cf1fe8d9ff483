/* Contexts, queues and events. */
#include "tests/support/sim/icd.h"

#include <stdlib.h>

typedef void(CL_CALLBACK *context_notify)(const char *, const void *, size_t, void *);

static int64_t overhead(cl_device_id device)
{
    return (int64_t)number_of(device->traits, "context_overhead");
}

static cl_int retain_context(cl_context context)
{
    return object_retain(context);
}

static cl_int release_context(cl_context context)
{
    if (!object_drop(context))
        return CL_SUCCESS;
    for (size_t i = 0; i < context->devices.count; i++) {
        cl_device_id device = context->devices.items[i];

        account_change(&device->account, -overhead(device), 0);
    }
    free(context);
    return CL_SUCCESS;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices, context_notify notify, void *data,
                                 cl_int *error)
{
    cl_int fault = reach(driver, "context");

    if (fault)
        return refuse(fault, error);
    if (count == 0 || count > DEVICES_MAX)
        return refuse(CL_INVALID_VALUE, error);

    cl_context context = object_new(sizeof *context, error);
    for (size_t i = 0; i < count; i++) {
        if (!account_change(&devices[i]->account, overhead(devices[i]), 0)) {
            release_context(context);
            return refuse(CL_OUT_OF_RESOURCES, error);
        }
        context->devices.items[context->devices.count++] = devices[i];
    }
    return context;
}

static cl_context create_context_from_type(const cl_context_properties *properties,
                                           cl_device_type type, context_notify notify, void *data,
                                           cl_int *error)
{
    struct device_list found;

    if (devices_of_type(type, &found) != CL_SUCCESS)
        return refuse(CL_DEVICE_NOT_FOUND, error);
    return create_context(properties, found.count, found.items, notify, data, error);
}

static cl_int get_context_info(cl_context context, cl_context_info name, size_t room, void *value,
                               size_t *size)
{
    struct query query = {room, value, size};

    switch (name) {
    case CL_CONTEXT_REFERENCE_COUNT:
        return ANSWER(query, cl_uint, context->object.references);
    case CL_CONTEXT_NUM_DEVICES:
        return ANSWER(query, cl_uint, context->devices.count);
    case CL_CONTEXT_DEVICES:
        return answer(query, context->devices.items, context->devices.count * sizeof(cl_device_id));
    default:
        return CL_INVALID_VALUE;
    }
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *error)
{
    cl_command_queue queue = object_new(sizeof *queue, error);

    retain_context(context);
    queue->context = context;
    queue->device = device;
    return queue;
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                                     const cl_queue_properties *properties,
                                                     cl_int *error)
{
    return create_queue(context, device, 0, error);
}

static cl_int retain_queue(cl_command_queue queue)
{
    return object_retain(queue);
}

static cl_int release_queue(cl_command_queue queue)
{
    if (object_drop(queue)) {
        release_context(queue->context);
        free(queue);
    }
    return CL_SUCCESS;
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
                             void *value, size_t *size)
{
    struct query query = {room, value, size};

    switch (name) {
    case CL_QUEUE_CONTEXT:
        return ANSWER(query, cl_context, queue->context);
    case CL_QUEUE_DEVICE:
        return ANSWER(query, cl_device_id, queue->device);
    case CL_QUEUE_PROPERTIES:
        return ANSWER(query, cl_command_queue_properties, 0);
    default:
        return CL_INVALID_VALUE;
    }
}

static cl_int finish(cl_command_queue queue)
{
    return CL_SUCCESS;
}

cl_int command_done(cl_event *event)
{
    if (event)
        *event = object_new(sizeof(struct object), nullptr);
    return CL_SUCCESS;
}

static cl_int enqueue_marker(cl_command_queue queue, cl_uint waits, const cl_event *wait_list,
                             cl_event *event)
{
    return command_done(event);
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    return CL_SUCCESS;
}

static cl_int get_event_info(cl_event event, cl_event_info name, size_t room, void *value,
                             size_t *size)
{
    if (name != CL_EVENT_COMMAND_EXECUTION_STATUS)
        return CL_INVALID_VALUE;
    return ANSWER(((struct query){room, value, size}), cl_int, CL_COMPLETE);
}

static cl_int set_event_callback(cl_event event, cl_int status,
                                 void(CL_CALLBACK *callback)(cl_event, cl_int, void *), void *data)
{
    callback(event, status, data);
    return CL_SUCCESS;
}

static cl_int retain_event(cl_event event)
{
    return object_retain(event);
}

static cl_int release_event(cl_event event)
{
    if (object_drop(event))
        free(event);
    return CL_SUCCESS;
}

void contexts_install(void)
{
    dispatch.clCreateContext = create_context;
    dispatch.clCreateContextFromType = create_context_from_type;
    dispatch.clRetainContext = retain_context;
    dispatch.clReleaseContext = release_context;
    dispatch.clGetContextInfo = get_context_info;
    dispatch.clCreateCommandQueue = create_queue;
    dispatch.clCreateCommandQueueWithProperties = create_queue_with_properties;
    dispatch.clRetainCommandQueue = retain_queue;
    dispatch.clReleaseCommandQueue = release_queue;
    dispatch.clGetCommandQueueInfo = get_queue_info;
    dispatch.clFlush = dispatch.clFinish = finish;
    dispatch.clEnqueueMarkerWithWaitList = dispatch.clEnqueueBarrierWithWaitList = enqueue_marker;
    dispatch.clWaitForEvents = wait_for_events;
    dispatch.clGetEventInfo = get_event_info;
    dispatch.clSetEventCallback = set_event_callback;
    dispatch.clRetainEvent = retain_event;
    dispatch.clReleaseEvent = release_event;
}
