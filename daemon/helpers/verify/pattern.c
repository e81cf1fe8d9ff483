#include "daemon/helpers/verify/pattern.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/units.h"

#define WORD sizeof(cl_uint)
#define HOST_WORDS 33
/* One range for every buffer, so that no driver compiles the kernels twice. */
#define WORK_ITEMS 4096

/* An odd factor gives each number a value of its own, and stirs every bit. */
#define TEST_WORD(number) ((number) * 2654435761u)
#define QUOTE(code) #code
#define EXPAND_AND_QUOTE(code) QUOTE(code)

/* Each work item has a counter of its own: atomics crash Clover when it is built on LLVM 15. */
/* clang-format off */
static const char kernels[] =
    "#define TEST_WORD(number) " EXPAND_AND_QUOTE(TEST_WORD(number)) "\n"
    "kernel void gpumem_write(global uint *buffer, uint count, uint offset, uint stride,\n"
    "                         uint first)\n"
    "{\n"
    "    for (uint i = get_global_id(0); i < count; i += get_global_size(0))\n"
    "        buffer[offset + (size_t)i * stride] = TEST_WORD(first + i);\n"
    "}\n"
    "kernel void gpumem_check(global const uint *buffer, uint count, uint offset, uint stride,\n"
    "                         uint first, global uint *mismatches)\n"
    "{\n"
    "    for (uint i = get_global_id(0); i < count; i += get_global_size(0))\n"
    "        if (buffer[offset + (size_t)i * stride] != TEST_WORD(first + i))\n"
    "            mismatches[get_global_id(0)]++;\n"
    "}\n";
/* clang-format on */

static bool create_kernel(const struct session *session, const char *name, cl_kernel *kernel,
                          struct fault *fault)
{
    cl_int error;

    *kernel = session->calls->clCreateKernel(session->program, name, &error);
    return icd_check(error, "creating a kernel", fault);
}

static bool create_buffer(const struct session *session, uint64_t size, cl_mem *memory,
                          struct fault *fault)
{
    cl_int error = CL_INVALID_BUFFER_SIZE;

    if ((size_t)size == size)
        *memory = session->calls->clCreateBuffer(session->context, CL_MEM_READ_WRITE, size, nullptr,
                                                 &error);
    return icd_check(error, "creating a buffer", fault);
}

bool pattern_open(struct pattern *pattern, const struct proof_task *task, struct fault *fault)
{
    const struct session *session = &pattern->session;
    cl_device_type type = 0;

    if (!session_open(&pattern->session, task, kernels, fault))
        return false;
    opencl_device_value(session->device, CL_DEVICE_TYPE, &type, sizeof(type));
    pattern->stride = (cl_uint)((type & CL_DEVICE_TYPE_CPU ? (uint64_t)getpagesize() : MIB) / WORD);
    /* What an earlier trial left in memory must not pass for this one's words. */
    if (getentropy(&pattern->next, sizeof(pattern->next)) < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot get a random number: %m");
    return create_kernel(session, "gpumem_write", &pattern->write, fault) &&
           create_kernel(session, "gpumem_check", &pattern->check, fault) &&
           create_buffer(session, WORK_ITEMS * WORD, &pattern->mismatches, fault) &&
           icd_check(session->calls->clSetKernelArg(pattern->check, 5, sizeof(cl_mem),
                                                    &pattern->mismatches),
                     "passing an argument", fault);
}

static bool run_kernel(const struct pattern *pattern, cl_kernel kernel,
                       const struct test_buffer *buffer, struct fault *fault)
{
    const cl_icd_dispatch *calls = pattern->session.calls;
    const cl_uint numbers[] = {buffer->count, buffer->offset, pattern->stride, buffer->first};
    const size_t range = WORK_ITEMS;
    cl_int error = calls->clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer->memory);

    for (cl_uint i = 0; !error && i < COUNT_OF(numbers); i++)
        error = calls->clSetKernelArg(kernel, i + 1, sizeof(numbers[i]), &numbers[i]);
    if (!error)
        error = calls->clEnqueueNDRangeKernel(pattern->session.queue, kernel, 1, nullptr, &range,
                                              nullptr, 0, nullptr, nullptr);
    return icd_check(error ? error : calls->clFinish(pattern->session.queue), "running a kernel",
                     fault);
}

static bool write_bytes(const struct session *session, cl_mem memory, size_t at, const void *data,
                        size_t size, struct fault *fault)
{
    return icd_check(session->calls->clEnqueueWriteBuffer(session->queue, memory, CL_TRUE, at, size,
                                                          data, 0, nullptr, nullptr),
                     "writing from the host", fault);
}

static bool read_bytes(const struct session *session, cl_mem memory, size_t at, void *data,
                       size_t size, struct fault *fault)
{
    return icd_check(session->calls->clEnqueueReadBuffer(session->queue, memory, CL_TRUE, at, size,
                                                         data, 0, nullptr, nullptr),
                     "reading from the host", fault);
}

static bool expect_word(const struct session *session, cl_mem memory, size_t at, cl_uint expected,
                        struct fault *fault)
{
    cl_uint word = ~expected;

    return read_bytes(session, memory, at, &word, WORD, fault) &&
           (word == expected ||
            fail(fault, FAULT_SYSTEM_FAILURE, "the host read wrong data %s into a buffer",
                 format_size(at).text));
}

static bool expect_mismatches(const struct pattern *pattern, const struct test_buffer *buffer,
                              cl_uint expected, struct fault *fault)
{
    cl_uint counts[WORK_ITEMS] = {};
    long found = 0;

    if (!write_bytes(&pattern->session, pattern->mismatches, 0, counts, sizeof(counts), fault) ||
        !run_kernel(pattern, pattern->check, buffer, fault) ||
        !read_bytes(&pattern->session, pattern->mismatches, 0, counts, sizeof(counts), fault))
        return false;
    for (size_t i = 0; i < WORK_ITEMS; i++)
        found += counts[i];
    return found == expected ||
           fail(fault, FAULT_SYSTEM_FAILURE, "a kernel read wrong data at %ld of %u places",
                labs(found - (long)expected), buffer->count);
}

/* The host reads what the kernel wrote, and puts the opposite in its place. */
static bool invert_word(const struct pattern *pattern, const struct test_buffer *buffer,
                        cl_uint index, struct fault *fault)
{
    const struct session *session = &pattern->session;
    size_t at = (buffer->offset + (size_t)index * pattern->stride) * WORD;
    cl_uint word = TEST_WORD(buffer->first + index);

    return expect_word(session, buffer->memory, at, word, fault) &&
           write_bytes(session, buffer->memory, at, &(cl_uint){~word}, WORD, fault) &&
           expect_word(session, buffer->memory, at, ~word, fault);
}

bool pattern_write(struct pattern *pattern, uint64_t size, struct test_buffer *buffer,
                   struct fault *fault)
{
    uint64_t last_word = size / WORD - 1;

    *buffer = (struct test_buffer){.count = (cl_uint)(last_word / pattern->stride + 1),
                                   .offset = (cl_uint)(last_word % pattern->stride),
                                   .first = pattern->next};
    pattern->next += buffer->count;
    return create_buffer(&pattern->session, size, &buffer->memory, fault) &&
           run_kernel(pattern, pattern->write, buffer, fault);
}

bool pattern_check(struct pattern *pattern, const struct test_buffer *buffer, struct fault *fault)
{
    cl_uint inverted = (cl_uint)min_u64(HOST_WORDS, buffer->count);

    if (!expect_mismatches(pattern, buffer, 0, fault))
        return false;
    for (uint64_t i = 0; i < inverted; i++) {
        uint64_t index = i * (buffer->count - 1) / max_u64(inverted - 1, 1);
        if (!invert_word(pattern, buffer, (cl_uint)index, fault))
            return false;
    }
    /* This also shows that the kernel runs, and can tell a wrong word from a right one. */
    return expect_mismatches(pattern, buffer, inverted, fault);
}
