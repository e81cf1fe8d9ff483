/*
 * try-buffers DEVICE plain|host-pointer SIZE...
 *
 * Through the real loader, makes all those buffers and writes each one's last byte.
 * Prints OpenCL's first error, or 0. Devices are counted across platforms.
 */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "proto/basics.h"

#include <CL/cl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_device_id find_device(size_t index)
{
    cl_platform_id platforms[16];
    cl_uint platform_count = 0;

    clGetPlatformIDs(COUNT_OF(platforms), platforms, &platform_count);
    for (size_t i = 0; i < platform_count; i++) {
        cl_device_id devices[16];
        cl_uint count = 0;

        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, COUNT_OF(devices), devices, &count);
        if (index < count)
            return devices[index];
        index -= count;
    }
    errx(1, "no such device");
}

static void *host_memory(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static cl_int try_buffer(cl_context context, cl_command_queue queue, size_t size, bool in_host)
{
    cl_int error;
    cl_mem buffer = clCreateBuffer(context, in_host ? CL_MEM_USE_HOST_PTR : CL_MEM_READ_WRITE, size,
                                   in_host ? host_memory(size) : nullptr, &error);

    return error ? error
                 : clEnqueueWriteBuffer(queue, buffer, CL_TRUE, size - 1, 1, "x", 0, nullptr,
                                        nullptr);
}

int main(int argc, char **argv)
{
    cl_int error;

    if (argc < 4)
        errx(2, "usage: try-buffers DEVICE plain|host-pointer SIZE...");

    cl_device_id device = find_device(strtoul(argv[1], nullptr, 10));
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &error);
    cl_command_queue queue = error ? nullptr : clCreateCommandQueue(context, device, 0, &error);
    for (int i = 3; i < argc && !error; i++)
        error = try_buffer(context, queue, strtoull(argv[i], nullptr, 10),
                           same_text(argv[2], "host-pointer"));
    printf("%d\n", error);
    fflush(stdout);
    /* The buffers are held to the end on purpose, which a leak check would report. */
    _exit(0);
}
