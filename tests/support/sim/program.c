/* Programs and kernels. Nothing is compiled: kernels.c knows a few kernels by name. */
#include "tests/support/sim/icd.h"

#include <stdlib.h>

static cl_program create_program(cl_context context, cl_uint count, const char **sources,
                                 const size_t *lengths, cl_int *error)
{
    cl_program program = object_new(sizeof *program, error);

    object_retain(context);
    program->context = context;
    return program;
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                            void *data)
{
    program->reaches_far = options && strstr(options, "-cl-intel-greater-than-4GB-buffer-required");
    if (notify)
        notify(program, data);
    return reach(driver, "build");
}

static cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name,
                             size_t room, void *value, size_t *size)
{
    static const char log[] = "simulated build log";

    if (name != CL_PROGRAM_BUILD_LOG)
        return CL_INVALID_VALUE;
    return answer((struct query){room, value, size}, log, sizeof log);
}

static cl_int release_program(cl_program program)
{
    if (object_drop(program)) {
        dispatch.clReleaseContext(program->context);
        free(program);
    }
    return CL_SUCCESS;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *error)
{
    cl_kernel kernel = object_new(sizeof *kernel, error);

    object_retain(program);
    kernel->program = program;
    kernel->emulation = emulation_find(name);
    return kernel;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (index >= ARGUMENTS_MAX)
        return CL_INVALID_ARG_INDEX;
    if (!value || size > sizeof kernel->arguments[index])
        return CL_INVALID_ARG_SIZE;
    memset(&kernel->arguments[index], 0, sizeof kernel->arguments[index]);
    memcpy(&kernel->arguments[index], value, size);
    return CL_SUCCESS;
}

static cl_int get_work_group_info(cl_kernel kernel, cl_device_id device,
                                  cl_kernel_work_group_info name, size_t room, void *value,
                                  size_t *size)
{
    if (name != CL_KERNEL_WORK_GROUP_SIZE && name != CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)
        return CL_INVALID_VALUE;
    return ANSWER(((struct query){room, value, size}), size_t, 64);
}

static cl_int release_kernel(cl_kernel kernel)
{
    if (object_drop(kernel)) {
        release_program(kernel->program);
        free(kernel);
    }
    return CL_SUCCESS;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint waits,
                     const cl_event *wait_list, cl_event *event)
{
    cl_int error = reach(driver, "kernel");

    if (!error)
        error = kernel->emulation ? emulation_run(kernel, queue->device) : CL_INVALID_KERNEL;
    return error ? error : command_done(event);
}

void programs_install(void)
{
    dispatch.clCreateProgramWithSource = create_program;
    dispatch.clBuildProgram = build_program;
    dispatch.clGetProgramBuildInfo = get_build_info;
    dispatch.clReleaseProgram = release_program;
    dispatch.clCreateKernel = create_kernel;
    dispatch.clSetKernelArg = set_argument;
    dispatch.clGetKernelWorkGroupInfo = get_work_group_info;
    dispatch.clReleaseKernel = release_kernel;
    dispatch.clEnqueueNDRangeKernel = launch;
}
