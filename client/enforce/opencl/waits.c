/* Commands touch buffers, so the budget counts again when the program has waited for some. */
#include "client/enforce/opencl/device_map.h"

static cl_int after_wait(cl_int status, cl_bool waited)
{
    if (waited && device_map_has_cpu())
        budget_count_touched();
    return status;
}

static cl_int CL_API_CALL finish(cl_command_queue queue)
{
    return after_wait(beneath(queue)->clFinish(queue), CL_TRUE);
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events)
{
    const void *first = count > 0 && events ? events[0] : nullptr;

    return after_wait(beneath(first)->clWaitForEvents(count, events), CL_TRUE);
}

static cl_int CL_API_CALL read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                      size_t offset, size_t size, void *to, cl_uint n_waits,
                                      const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to,
                                                          n_waits, waits, event),
                      blocking);
}

static cl_int CL_API_CALL write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                       size_t offset, size_t size, const void *from,
                                       cl_uint n_waits, const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueWriteBuffer(queue, buffer, blocking, offset, size,
                                                           from, n_waits, waits, event),
                      blocking);
}

static void *CL_API_CALL map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                    cl_map_flags flags, size_t offset, size_t size, cl_uint n_waits,
                                    const cl_event *waits, cl_event *event, cl_int *error)
{
    void *mapped = beneath(queue)->clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size,
                                                      n_waits, waits, event, error);

    after_wait(CL_SUCCESS, blocking);
    return mapped;
}

static cl_int CL_API_CALL read_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                    const size_t *origin, const size_t *host_origin,
                                    const size_t *region, size_t row, size_t slice, size_t host_row,
                                    size_t host_slice, void *to, cl_uint n_waits,
                                    const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueReadBufferRect(
                          queue, buffer, blocking, origin, host_origin, region, row, slice,
                          host_row, host_slice, to, n_waits, waits, event),
                      blocking);
}

static cl_int CL_API_CALL write_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                     const size_t *origin, const size_t *host_origin,
                                     const size_t *region, size_t row, size_t slice,
                                     size_t host_row, size_t host_slice, const void *from,
                                     cl_uint n_waits, const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueWriteBufferRect(
                          queue, buffer, blocking, origin, host_origin, region, row, slice,
                          host_row, host_slice, from, n_waits, waits, event),
                      blocking);
}

static cl_int CL_API_CALL read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                     const size_t *origin, const size_t *region, size_t row,
                                     size_t slice, void *to, cl_uint n_waits, const cl_event *waits,
                                     cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueReadImage(queue, image, blocking, origin, region,
                                                         row, slice, to, n_waits, waits, event),
                      blocking);
}

static cl_int CL_API_CALL write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                      const size_t *origin, const size_t *region, size_t row,
                                      size_t slice, const void *from, cl_uint n_waits,
                                      const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueWriteImage(queue, image, blocking, origin, region,
                                                          row, slice, from, n_waits, waits, event),
                      blocking);
}

static void *CL_API_CALL map_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                   cl_map_flags flags, const size_t *origin, const size_t *region,
                                   size_t *row, size_t *slice, cl_uint n_waits,
                                   const cl_event *waits, cl_event *event, cl_int *error)
{
    void *mapped = beneath(queue)->clEnqueueMapImage(queue, image, blocking, flags, origin, region,
                                                     row, slice, n_waits, waits, event, error);

    after_wait(CL_SUCCESS, blocking);
    return mapped;
}

static cl_int CL_API_CALL map_svm(cl_command_queue queue, cl_bool blocking, cl_map_flags flags,
                                  void *pointer, size_t size, cl_uint n_waits,
                                  const cl_event *waits, cl_event *event)
{
    return after_wait(beneath(queue)->clEnqueueSVMMap(queue, blocking, flags, pointer, size,
                                                      n_waits, waits, event),
                      blocking);
}

void waits_hook(cl_icd_dispatch *table)
{
    table->clFinish = finish;
    table->clWaitForEvents = wait_for_events;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueReadBufferRect = read_rect;
    table->clEnqueueWriteBufferRect = write_rect;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueSVMMap = map_svm;
}
