/* The part of NVIDIA's management library that we use. It is opened at run time. */
#pragma once

#include "proto/fault.h"

enum nvml_result {
    NVML_SUCCESS = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_LIBRARY_NOT_FOUND = 12,
    NVML_FUNCTION_NOT_FOUND = 13,
};

#define NVML_TEXT_SIZE 96

typedef struct nvml_device *nvml_device;

struct nvml_pci {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

#define NVML_MEMORY_V2 ((unsigned)sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_process {
    unsigned pid;
    uint64_t used; /* all ones if it is not known */
    unsigned gpu_instance, compute_instance;
};

typedef int nvml_process_lister(nvml_device, unsigned *count, struct nvml_process *);

/* A function that this release of the driver lacks is nullptr; call them through NVML(). */
extern struct nvml_functions {
    int (*init)(void);
    const char *(*error_string)(int);
    int (*driver_version)(char *, unsigned size);
    int (*count)(unsigned *);
    int (*by_index)(unsigned, nvml_device *);
    int (*by_uuid)(const char *, nvml_device *);
    int (*by_pci)(const char *, nvml_device *);
    int (*name)(nvml_device, char *, unsigned size);
    int (*uuid)(nvml_device, char *, unsigned size);
    int (*pci)(nvml_device, struct nvml_pci *);
    int (*minor_number)(nvml_device, unsigned *);
    int (*memory)(nvml_device, struct nvml_memory *);
    int (*memory_v2)(nvml_device, struct nvml_memory_v2 *);
    int (*display_active)(nvml_device, unsigned *);
    int (*mig_mode)(nvml_device, unsigned *current, unsigned *pending);
    int (*mig_slots)(nvml_device, unsigned *);
    int (*mig_by_index)(nvml_device, unsigned, nvml_device *);
    int (*gpu_instance)(nvml_device, unsigned *);
    int (*compute_instance)(nvml_device, unsigned *);
    nvml_process_lister *compute_processes;
    nvml_process_lister *graphics_processes;
} nvml;

#define NVML(function, ...) (nvml.function ? nvml.function(__VA_ARGS__) : NVML_FUNCTION_NOT_FOUND)

/* Loads and starts the library. Once it has succeeded, it does nothing more. */
int nvml_start(void);

/* True for NVML_SUCCESS. Otherwise says that `action` failed, and with which error. */
bool nvml_check(int result, const char *action, struct fault *fault);
