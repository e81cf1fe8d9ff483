/* gpumem-verify's kernels, in C. */
#include "tests/support/sim/icd.h"

enum argument {
    BUFFER,
    COUNT,
    OFFSET,
    STRIDE,
    FIRST,
    WRONG
};

/* A launch on one device. */
struct run {
    cl_kernel kernel;
    cl_device_id device;
};

struct emulation {
    const char *name;
    cl_int (*run)(struct run run);
};

static cl_uint scalar(struct run run, enum argument argument)
{
    cl_uint value;

    memcpy(&value, &run.kernel->arguments[argument], sizeof value);
    return value;
}

static cl_uint mark(struct run run, size_t i)
{
    return (cl_uint)(scalar(run, FIRST) + i) * 2654435761U;
}

/* Where a mark lands. Narrow offsets wrap, so that a far write spoils the buffer's start. */
static size_t mark_offset(struct run run, size_t i)
{
    size_t offset = (scalar(run, OFFSET) + i * scalar(run, STRIDE)) * sizeof(cl_uint);
    uint64_t wrap = number_of(run.device->traits, "kernel_offsets_wrap_at");

    if (wrap && !run.kernel->program->reaches_far)
        offset %= wrap;
    return offset;
}

static cl_int write_marks(struct run run)
{
    cl_mem buffer = run.kernel->arguments[BUFFER].buffer;

    for (size_t i = 0; i < scalar(run, COUNT); i++) {
        size_t offset = mark_offset(run, i);
        cl_uint value = mark(run, i);

        if (offset + sizeof value > buffer->size)
            give_up("a kernel wrote beyond its buffer");
        contents_write(memory_contents(buffer), buffer->origin + offset, sizeof value, &value);
    }
    return CL_SUCCESS;
}

static cl_int check_marks(struct run run)
{
    cl_mem buffer = run.kernel->arguments[BUFFER].buffer;
    cl_mem counter = run.kernel->arguments[WRONG].buffer;
    cl_int error = memory_commit(counter, run.device);
    cl_uint wrong;

    if (error)
        return error;
    contents_read(memory_contents(counter), counter->origin, sizeof wrong, &wrong);
    for (size_t i = 0; i < scalar(run, COUNT); i++) {
        cl_uint value;

        contents_read(memory_contents(buffer), buffer->origin + mark_offset(run, i), sizeof value,
                      &value);
        wrong += value != mark(run, i);
    }
    contents_write(memory_contents(counter), counter->origin, sizeof wrong, &wrong);
    return CL_SUCCESS;
}

const struct emulation *emulation_find(const char *name)
{
    static const struct emulation emulations[] = {
        {"gpumem_write", write_marks},
        {"gpumem_check", check_marks},
    };

    for (size_t i = 0; i < COUNT_OF(emulations); i++)
        if (same_text(name, emulations[i].name))
            return &emulations[i];
    return nullptr;
}

cl_int emulation_run(cl_kernel kernel, cl_device_id device)
{
    cl_int error = memory_commit(kernel->arguments[BUFFER].buffer, device);

    return error ? error : kernel->emulation->run((struct run){kernel, device});
}
