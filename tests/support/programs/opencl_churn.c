/*
 * Creates and releases buffers in several threads, on the first OpenCL device:
 *
 *     opencl-churn THREADS CYCLES BYTES HOLD [fill]
 *
 * Each thread keeps its last HOLD buffers. It prints how many were granted and refused, and the
 * most that were alive at once.
 */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static cl_device_id device;
static cl_context context;
static size_t cycles, size, hold;
static bool fills;
static atomic_long granted, refused, alive, most_alive;

static void check(cl_int status, const char *what)
{
    if (status == CL_SUCCESS)
        return;
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(1);
}

static cl_mem create(cl_command_queue queue)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, &status);

    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE) {
        refused++;
        return nullptr;
    }
    check(status, "clCreateBuffer");
    granted++;

    long now = ++alive;
    long most = most_alive;

    while (most < now && !atomic_compare_exchange_weak(&most_alive, &most, now))
        continue;
    if (fills) {
        check(clEnqueueFillBuffer(queue, buffer, &status, sizeof(status), 0, size, 0, nullptr,
                                  nullptr),
              "clEnqueueFillBuffer");
        check(clFinish(queue), "clFinish");
    }
    return buffer;
}

static void release(cl_mem buffer)
{
    if (!buffer)
        return;
    alive--;
    check(clReleaseMemObject(buffer), "clReleaseMemObject");
}

static void *churn(void *unused)
{
    cl_int status = CL_SUCCESS;
    cl_command_queue queue = fills ? clCreateCommandQueue(context, device, 0, &status) : nullptr;
    cl_mem *held = calloc(hold, sizeof(cl_mem));

    check(held ? status : CL_OUT_OF_HOST_MEMORY, "setting up");
    for (size_t i = 0; i < cycles; i++) {
        release(held[i % hold]);
        held[i % hold] = create(queue);
    }
    for (size_t i = 0; i < hold; i++)
        release(held[i]);
    free(held);
    if (queue)
        clReleaseCommandQueue(queue);
    return unused;
}

static void open_device(void)
{
    cl_platform_id platform;
    cl_int status;

    check(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "clGetDeviceIDs");
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "clCreateContext");
}

int main(int argc, char **argv)
{
    pthread_t threads[64];
    size_t n_threads = argc > 4 ? strtoul(argv[1], nullptr, 10) : 0;

    check(n_threads < 1 || n_threads > 64, "reading the arguments");
    cycles = strtoul(argv[2], nullptr, 10);
    size = strtoul(argv[3], nullptr, 10);
    hold = strtoul(argv[4], nullptr, 10);
    fills = argc > 5;
    open_device();
    fputs("started\n", stderr);
    for (size_t i = 0; i < n_threads; i++)
        check(pthread_create(&threads[i], nullptr, churn, nullptr), "pthread_create");
    for (size_t i = 0; i < n_threads; i++)
        pthread_join(threads[i], nullptr);
    clReleaseContext(context);
    printf("{\"granted\": %ld, \"refused\": %ld, \"most_alive\": %ld}\n", (long)granted,
           (long)refused, (long)most_alive);
    return 0;
}
