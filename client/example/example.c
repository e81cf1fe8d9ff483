/*
 * Fetches a device's limits from gpumem, and computes in a buffer that is sized by them.
 *
 *     cc example.c -o example $(pkg-config --cflags --libs gpumem OpenCL)
 *     ./example [--all] [DEVICE]
 *
 * On a GPU the buffer is the largest allowed. On a device that lives in host memory it is a part of
 * that, unless --all is given.
 */
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <err.h>
#include <gpumem.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)
#define MODEST_SIZE (256 * MIB)
#define MOST_PLATFORMS 16
#define MOST_DEVICES 64

/* Short launches keep clear of display watchdogs, and of drivers with 32-bit global ids. */
#define WORDS_PER_LAUNCH (UINT64_C(1) << 26)
#define HOST_SAMPLES 1024

/* Word i holds PATTERN(i). Word 0 thus starts as 0, and then takes the index of any wrong word. */
#define PATTERN(i) ((i) * 0x9e3779b97f4a7c15UL)
#define QUOTE(code) #code
#define EXPANDED(code) QUOTE(code)

/* clang-format off */
static const char *source =
    "kernel void fill(global ulong *words, ulong first, ulong count) {\n"
    "    ulong i = first + get_global_id(0);\n"
    "    if (i < count)\n"
    "        words[i] = " EXPANDED(PATTERN(i)) ";\n"
    "}\n"
    "kernel void check(global ulong *words, ulong first, ulong count) {\n"
    "    ulong i = first + get_global_id(0);\n"
    "    if (i > 0 && i < count && words[i] != " EXPANDED(PATTERN(i)) ")\n"
    "        words[0] = i;\n"
    "}\n";
/* clang-format on */

struct choice {
    cl_device_id handle;
    gpumem_device *device;
};

static void must_ask(gpumem_status status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", gpumem_last_error());
    if (status > 0)
        warnx("%s", gpumem_last_error());
}

static void must(cl_int error, const char *what)
{
    if (error != CL_SUCCESS)
        errx(EXIT_FAILURE, "cannot %s: OpenCL error %d", what, error);
}

/* The OpenCL handle of the device with that id, or of any device if it is NULL. */
static struct choice find_on_platform(gpumem *service, cl_platform_id platform, cl_device_type type,
                                      const char *id)
{
    cl_device_id handles[MOST_DEVICES];
    cl_uint count = 0;

    if (clGetDeviceIDs(platform, type, MOST_DEVICES, handles, &count) != CL_SUCCESS)
        count = 0;
    for (cl_uint i = 0; i < count && i < MOST_DEVICES; i++) {
        gpumem_device *device;

        if (gpumem_find_opencl_device(service, handles[i], &device) == GPUMEM_OK &&
            (!id || strcmp(id, gpumem_device_id(device)) == 0))
            return (struct choice){handles[i], device};
        gpumem_device_free(device);
    }
    return (struct choice){NULL, NULL};
}

/* The device with that name; with none, a GPU if there is one. */
static struct choice choose_device(gpumem *service, const char *name)
{
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    gpumem_device *named = NULL;
    struct choice choice = {NULL, NULL};

    if (name)
        must_ask(gpumem_find_device(service, name, &named));
    must(clGetPlatformIDs(MOST_PLATFORMS, platforms, &count), "find an OpenCL platform");
    for (size_t t = 0; t < 2 && !choice.handle; t++)
        for (cl_uint i = 0; i < count && i < MOST_PLATFORMS && !choice.handle; i++)
            choice = find_on_platform(service, platforms[i], types[t],
                                      named ? gpumem_device_id(named) : NULL);
    gpumem_device_free(named);
    if (!choice.handle)
        errx(EXIT_FAILURE, "OpenCL does not show this process %s; see `gpumemctl explain`",
             name ? "that device" : "any of gpumem's devices");
    return choice;
}

static uint64_t choose_size(gpumem *service, const gpumem_device *device, bool all)
{
    gpumem_limits *limits;

    must_ask(gpumem_get_limits(service, gpumem_device_id(device), gpumem_device_platform(device),
                               &limits));
    uint64_t size = gpumem_limits_max_alloc_size(limits);
    printf("Device:  %s (%s)\n", gpumem_device_name(device), gpumem_device_id(device));
    printf("Limits:  heap %" PRIu64 " MiB, largest buffer %" PRIu64 " MiB, %u-bit addresses%s\n",
           gpumem_limits_heap_size(limits) / MIB, size / MIB, gpumem_limits_address_bits(limits),
           gpumem_limits_proved(limits) ? ", proved" : "");
    gpumem_limits_free(limits);

    bool modest = !all && gpumem_device_unified_memory(device);
    return modest && size > MODEST_SIZE ? MODEST_SIZE : size;
}

static void run_kernel(cl_command_queue queue, cl_program program, const char *name, cl_mem buffer,
                       cl_ulong count)
{
    cl_int error;
    cl_kernel kernel = clCreateKernel(program, name, &error);

    must(error, "create a kernel");
    must(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer), "pass the buffer");
    must(clSetKernelArg(kernel, 2, sizeof(count), &count), "pass the count");
    for (cl_ulong first = 0; first < count; first += WORDS_PER_LAUNCH) {
        cl_ulong left = count - first < WORDS_PER_LAUNCH ? count - first : WORDS_PER_LAUNCH;
        /* A round number lets the driver choose a good work-group size. */
        size_t items = (size_t)(left + 255) / 256 * 256;

        must(clSetKernelArg(kernel, 1, sizeof(first), &first), "pass the offset");
        must(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
             "launch a kernel (is the device's memory in use?)");
    }
    must(clFinish(queue), "run a kernel");
    clReleaseKernel(kernel);
}

static cl_ulong read_word(cl_command_queue queue, cl_mem buffer, cl_ulong index)
{
    cl_ulong word;

    must(clEnqueueReadBuffer(queue, buffer, CL_TRUE, (size_t)index * sizeof(word), sizeof(word),
                             &word, 0, NULL, NULL),
         "read the buffer");
    return word;
}

/* The device checked every word; the host checks some, in case both kernels erred alike. */
static void check_results(cl_command_queue queue, cl_mem buffer, cl_ulong count)
{
    cl_ulong wrong = read_word(queue, buffer, 0);

    for (cl_ulong sample = 1; sample <= HOST_SAMPLES && wrong == 0; sample++) {
        cl_ulong index = (count - 1) * sample / HOST_SAMPLES;

        if (read_word(queue, buffer, index) != PATTERN(index))
            wrong = index;
    }
    if (wrong != 0)
        errx(EXIT_FAILURE, "word %" PRIu64 " of the buffer is wrong", (uint64_t)wrong);
}

static void compute(cl_device_id device, cl_ulong count)
{
    cl_int error;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    must(error, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    must(error, "create a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    must(error, "create the program");
    must(clBuildProgram(program, 1, &device, "", NULL, NULL), "build the program");
    cl_mem buffer =
        clCreateBuffer(context, CL_MEM_READ_WRITE, (size_t)count * sizeof(cl_ulong), NULL, &error);
    must(error, "create the buffer");

    run_kernel(queue, program, "fill", buffer, count);
    run_kernel(queue, program, "check", buffer, count);
    check_results(queue, buffer, count);

    clReleaseMemObject(buffer);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

int main(int argc, char **argv)
{
    bool all = argc > 1 && strcmp(argv[1], "--all") == 0;
    const char *name = argc > 1 + all ? argv[1 + all] : NULL;

    if (argc > 2 + all || (name && name[0] == '-'))
        errx(2, "usage: %s [--all] [DEVICE]", argv[0]);

    /* This comes first: drivers read their variables at the first OpenCL call. */
    gpumem *service = gpumem_new(NULL);
    must_ask(gpumem_prepare(service));

    struct choice choice = choose_device(service, name);
    cl_ulong count = choose_size(service, choice.device, all) / sizeof(cl_ulong);
    if (count == 0)
        errx(EXIT_FAILURE, "the limits leave no room for a buffer; see `gpumemctl status`");
    printf("Buffer:  %" PRIu64 " bytes\n", (uint64_t)(count * sizeof(cl_ulong)));
    compute(choice.handle, count);
    printf("Result:  all %" PRIu64 " words are right\n", (uint64_t)count);

    gpumem_device_free(choice.device);
    gpumem_free(service);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
