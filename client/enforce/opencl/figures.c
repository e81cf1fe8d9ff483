/* Reports the job's sizes in place of the device's. */
#include "client/enforce/opencl/device_map.h"

static void store(void *value, cl_ulong figure)
{
    memcpy(value, &figure, sizeof(figure));
}

/* AMD's figure is one or two size_t, in KiB: all that is free, and the largest free block. */
static void narrow_free_memory(unsigned view, size_t *kib, size_t count)
{
    uint64_t room = the_budget()->room(view) / KIB;

    for (size_t i = 0; i < min_u64(count, 2); i++)
        kib[i] = min_u64(kib[i], room);
}

static void narrow(cl_device_id device, cl_device_info name, size_t size, void *value)
{
    unsigned view = device_map_find(device).view;
    struct budget_limits limits;
    cl_ulong total = 0;

    budget_refresh(view);
    if (!the_budget()->limits(view, &limits))
        return;
    if (name == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD) {
        narrow_free_memory(view, value, size / sizeof(size_t));
        return;
    }
    beneath(device)->clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(total), &total,
                                     nullptr);

    /* If the program lowered the driver's own figures, those are the most to report. */
    cl_ulong ceiling = UINT64_MAX;

    if (total < limits.heap_size)
        memcpy(&ceiling, value, sizeof(ceiling));
    store(value, min_u64(ceiling, name == CL_DEVICE_GLOBAL_MEM_SIZE ? limits.heap_size
                                                                    : limits.max_alloc_size));
}

static cl_int CL_API_CALL get_device_info(cl_device_id device, cl_device_info name, size_t size,
                                          void *value, size_t *size_ret)
{
    cl_int status = beneath(device)->clGetDeviceInfo(device, name, size, value, size_ret);
    bool is_figure = name == CL_DEVICE_GLOBAL_MEM_SIZE || name == CL_DEVICE_MAX_MEM_ALLOC_SIZE ||
                     name == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD;

    if (status == CL_SUCCESS && value && is_figure && the_budget())
        narrow(device, name, size, value);
    return status;
}

void figures_hook(cl_icd_dispatch *table)
{
    table->clGetDeviceInfo = get_device_info;
}
