/*
 * opencl WORK THREADS LIVE
 *
 * Works on the first device, beside LIVE other buffers.
 */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/timers/timing.h"

#define SMALL_SIZE (4 * KIB)
#define FILLED_SIZE MIB

static size_t n_live;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;

static void check(cl_int status)
{
    if (status != CL_SUCCESS)
        errx(EXIT_FAILURE, "OpenCL error %d", status);
}

static cl_ulong memory_size(void)
{
    cl_platform_id platform;
    cl_ulong size;

    if (!device) {
        check(clGetPlatformIDs(1, &platform, nullptr));
        check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    }
    check(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(size), &size, nullptr));
    return size;
}

static void query(void)
{
    memory_size();
}

static cl_mem create(size_t size)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, &status);

    check(status);
    return buffer;
}

static void open_device(void)
{
    cl_int status;

    query();
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(status);
    for (size_t i = 0; i < n_live; i++)
        create(SMALL_SIZE);
}

static void create_and_release(void)
{
    check(clReleaseMemObject(create(SMALL_SIZE)));
}

static void finish(void)
{
    check(clFinish(queue));
}

static void fill_and_release(cl_mem buffer)
{
    check(clEnqueueFillBuffer(queue, buffer, &(cl_int){1}, sizeof(cl_int), 0, FILLED_SIZE, 0,
                              nullptr, nullptr));
    finish();
    check(clReleaseMemObject(buffer));
}

static void create_fill_and_release(void)
{
    fill_and_release(create(FILLED_SIZE));
}

static void CL_CALLBACK do_nothing(cl_mem, [[maybe_unused]] void *data)
{
}

/* Only this callback tells when a buffer's memory is gone, so no exact layer can cost less. */
static void fill_with_callback(void)
{
    cl_mem buffer = create(FILLED_SIZE);

    check(clSetMemObjectDestructorCallback(buffer, do_nothing, nullptr));
    fill_and_release(buffer);
}

static void build_kernel(void)
{
    const char *source = "kernel void mark(global int *word) { *word = 1; }";
    cl_int status;

    open_device();

    cl_mem buffer = create(SMALL_SIZE);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, nullptr, nullptr, nullptr));
    kernel = clCreateKernel(program, "mark", &status);
    check(status);
    check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
}

static void launch(void)
{
    check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &(size_t){1}, nullptr, 0, nullptr,
                                 nullptr));
    finish();
}

static const struct work works[] = {
    {"query", .timed = query},
    {"create", .timed = create_and_release, .before_all = open_device},
    {"fill", .timed = create_fill_and_release, .before_all = open_device},
    {"fill-with-callback", .timed = fill_with_callback, .before_all = open_device},
    {"launch", .timed = launch, .before_all = build_kernel},
    {},
};

/* With the one argument "size" it prints the device's, which shows whether the layer is there. */
int main(int argc, char **argv)
{
    if (argc == 2 && same_text(argv[1], "size"))
        return dprintf(STDOUT_FILENO, "%" PRIu64 "\n", (uint64_t)memory_size()) < 0;
    if (argc != 4)
        errx(EXIT_FAILURE, "usage: opencl WORK THREADS LIVE");
    n_live = parse_count(argv[3]);
    time_work(work_named(works, argv[1]), parse_count(argv[2]));
    return EXIT_SUCCESS;
}
