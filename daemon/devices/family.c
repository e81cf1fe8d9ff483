#include "daemon/devices/family.h"

#include <fnmatch.h>

#define AMD_RUNTIME                                                            \
    .platform = "AMD Accelerated Parallel Processing*", .overhead = 128 * MIB, \
    .may_read_variables = true, .host_pointers_escape_limits = true

/* clang-format off */
static const struct driver_family families[] = {
    {
        .name = "nvidia", .platform = "NVIDIA CUDA*",
        /* A context holds a stack for every thread; an H100, of 132 units, needs 577 MiB free. */
        .overhead = 96 * MIB, .overhead_per_compute_unit = 4 * MIB,
        .proof_may_raise = true, .host_pointers_take_device_memory = true,
        .cap_note = "NVIDIA states a quarter of the memory as its largest buffer, although larger "
                    "ones usually work; SVM keeps the stated limit",
    },
    {
        .name = "cuda", .platform = PLATFORM_CUDA,
        .overhead = 96 * MIB, .overhead_per_compute_unit = 4 * MIB,
    },
    {
        .name = "rocr", AMD_RUNTIME, .version = "*(HSA*",
        .most_in_32_bit_program = MOST_IN_32_BITS,
    },
    {
        .name = "pal", AMD_RUNTIME, .version = "*(PAL*", .most_in_32_bit_program = 3 * GIB,
        .cap_note = "PAL keeps a buffer within one of the card's heaps",
    },
    {
        .name = "catalyst", AMD_RUNTIME, .most_in_32_bit_program = 3 * GIB, .reports_free = true,
        .cap_note = "Catalyst has a fixed ceiling for one buffer, above which no variable lifts "
                    "it, and reports at most four times that as the total",
    },
    {
        .name = "intel", .platform = "Intel(R) OpenCL*Graphics*", .overhead = 128 * MIB,
        .cap_note = "Intel's driver keeps a buffer under 4 GiB on this device; a larger one needs "
                    "every kernel rebuilt with -cl-intel-greater-than-4GB-buffer-required, and "
                    "cached kernels would compute garbage, so the limit is never raised",
    },
    {
        .name = "rusticl", .platform = "rusticl*", .overhead = 64 * MIB,
        .cap_note = "Rusticl keeps a buffer within 2 GiB, whatever the device",
    },
    {
        .name = "clover", .platform = "Clover*", .overhead = 64 * MIB,
        .cap_note = "Clover takes its largest buffer from the graphics driver",
    },
    {
        .name = "pocl", .platform = "Portable Computing Language*",
        .most_in_32_bit_program = MOST_IN_32_BITS,
        .cap_note = "before version 7, PoCL allows a quarter of the memory in one buffer, rounded "
                    "up to a power of two",
    },
    {
        .name = "unknown", .platform = "*",
        .may_read_variables = true, .proof_may_raise = true,
        .host_pointers_take_device_memory = true,
    },
};
/* clang-format on */

const struct driver_family *family_of(const struct probed_device *seen)
{
    const struct driver_family *family = families;

    for (; family < families + COUNT_OF(families) - 1; family++)
        if (fnmatch(family->platform, seen->platform, 0) == 0 &&
            (!family->version || fnmatch(family->version, seen->version, 0) == 0))
            break;
    return family;
}

const struct driver_variable driver_variables[N_VARIABLES] = {
    [VARIABLE_HEAP] = {"GPU_MAX_HEAP_SIZE", "100", "10"},
    [VARIABLE_MAX_ALLOC] = {"GPU_MAX_ALLOC_PERCENT", "100", "5"},
    [VARIABLE_SINGLE_ALLOC] = {"GPU_SINGLE_ALLOC_PERCENT", "100", "5"},
    [VARIABLE_64BIT] = {"GPU_FORCE_64BIT_PTR", "1", "0"},
};

const char *trial_value(size_t trial, size_t variable)
{
    if (trial == TRIAL_UNTOUCHED)
        return nullptr;
    return trial == TRIAL_FIRST_CLOSED + variable ? driver_variables[variable].closed
                                                  : driver_variables[variable].open;
}
