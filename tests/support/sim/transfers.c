/* Commands that move bytes. Each commits its buffers, which is when a lazy driver fails. */
#include "tests/support/sim/icd.h"

static cl_int use_range(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size)
{
    if (add_capped(offset, size) > buffer->size)
        return CL_INVALID_VALUE;
    return memory_commit(buffer, queue->device);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *bytes, cl_uint waits, const cl_event *wait_list,
                          cl_event *event)
{
    cl_int error = use_range(queue, buffer, offset, size);

    if (error)
        return error;
    contents_read(memory_contents(buffer), buffer->origin + offset, size, bytes);
    return command_done(event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *bytes, cl_uint waits, const cl_event *wait_list,
                           cl_event *event)
{
    cl_int error = use_range(queue, buffer, offset, size);

    if (error)
        return error;
    contents_write(memory_contents(buffer), buffer->origin + offset, size, bytes);
    return command_done(event);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, cl_uint waits,
                          const cl_event *wait_list, cl_event *event)
{
    cl_int error = pattern_size ? use_range(queue, buffer, offset, size) : CL_INVALID_VALUE;

    if (error)
        return error;
    contents_repeat(memory_contents(buffer), buffer->origin + offset, size, pattern, pattern_size);
    return command_done(event);
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                      cl_mem_migration_flags flags, cl_uint waits, const cl_event *wait_list,
                      cl_event *event)
{
    cl_int error = CL_SUCCESS;

    for (size_t i = 0; i < count && !error && !(flags & CL_MIGRATE_MEM_OBJECT_HOST); i++)
        error = memory_commit(objects[i], queue->device);
    return error ? error : command_done(event);
}

void transfers_install(void)
{
    dispatch.clEnqueueReadBuffer = read_buffer;
    dispatch.clEnqueueWriteBuffer = write_buffer;
    dispatch.clEnqueueFillBuffer = fill_buffer;
    dispatch.clEnqueueMigrateMemObjects = migrate;
}
