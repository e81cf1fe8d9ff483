#include "daemon/helpers/nvml.h"

#include <dlfcn.h>

#define LIBRARY "libnvidia-ml.so.1"

struct nvml_functions nvml;

/* Releases before 510 have only the second version, whose records are the same. */
static void *find_lister(void *library, const char *third, const char *second)
{
    void *lister = dlsym(library, third);

    return lister ? lister : dlsym(library, second);
}

static struct nvml_functions find_functions(void *library)
{
    return (struct nvml_functions){
        .init = dlsym(library, "nvmlInit_v2"),
        .error_string = dlsym(library, "nvmlErrorString"),
        .driver_version = dlsym(library, "nvmlSystemGetDriverVersion"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .by_index = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID"),
        .by_pci = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"),
        .name = dlsym(library, "nvmlDeviceGetName"),
        .uuid = dlsym(library, "nvmlDeviceGetUUID"),
        .pci = dlsym(library, "nvmlDeviceGetPciInfo_v3"),
        .minor_number = dlsym(library, "nvmlDeviceGetMinorNumber"),
        .memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
        .memory_v2 = dlsym(library, "nvmlDeviceGetMemoryInfo_v2"),
        .display_active = dlsym(library, "nvmlDeviceGetDisplayActive"),
        .mig_mode = dlsym(library, "nvmlDeviceGetMigMode"),
        .mig_slots = dlsym(library, "nvmlDeviceGetMaxMigDeviceCount"),
        .mig_by_index = dlsym(library, "nvmlDeviceGetMigDeviceHandleByIndex"),
        .gpu_instance = dlsym(library, "nvmlDeviceGetGpuInstanceId"),
        .compute_instance = dlsym(library, "nvmlDeviceGetComputeInstanceId"),
        .compute_processes = find_lister(library, "nvmlDeviceGetComputeRunningProcesses_v3",
                                         "nvmlDeviceGetComputeRunningProcesses_v2"),
        .graphics_processes = find_lister(library, "nvmlDeviceGetGraphicsRunningProcesses_v3",
                                          "nvmlDeviceGetGraphicsRunningProcesses_v2"),
    };
}

int nvml_start(void)
{
    static bool started;

    if (started)
        return NVML_SUCCESS;

    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return NVML_LIBRARY_NOT_FOUND;
    nvml = find_functions(library);

    int result = nvml.init ? nvml.init() : NVML_FUNCTION_NOT_FOUND;
    started = result == NVML_SUCCESS;
    return result;
}

bool nvml_check(int result, const char *action, struct fault *fault)
{
    return result == NVML_SUCCESS ||
           fail(fault, FAULT_SYSTEM_FAILURE, "%s failed with NVML error %d (%s)", action, result,
                nvml.error_string ? nvml.error_string(result) : "cannot load " LIBRARY);
}
