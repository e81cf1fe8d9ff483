#include <stdlib.h>

#include "daemon/helpers/icd.h"
#include "daemon/helpers/probe/probe.h"
#include "proto/opencl_device.h"

/* These two give 0 if the driver does not answer. */
static uint64_t optional_uint(cl_device_id device, cl_device_info fact)
{
    cl_uint value = 0;

    return opencl_device_value(device, fact, &value, sizeof(value)) ? 0 : value;
}

static uint64_t optional_bits(cl_device_id device, cl_device_info fact)
{
    cl_bitfield value = 0;

    return opencl_device_value(device, fact, &value, sizeof(value)) ? 0 : value;
}

static const char *type_name(cl_device_type type)
{
    if (type & CL_DEVICE_TYPE_GPU)
        return "gpu";
    if (type & CL_DEVICE_TYPE_CPU)
        return "cpu";
    return type & CL_DEVICE_TYPE_ACCELERATOR ? "accelerator" : "other";
}

static bool read_size(cl_device_id device, cl_device_info fact, const char *action, uint64_t *size,
                      struct fault *fault)
{
    if (!icd_check(opencl_device_value(device, fact, size, sizeof(*size)), action, fault))
        return false;
    if (*size > 0 && *size < WIRE_INT_MAX)
        return true;
    return fail(fault, FAULT_SYSTEM_FAILURE, "%s gave %ju bytes, which cannot be right", action,
                (uintmax_t)*size);
}

static bool read_figures(cl_device_id device, struct figures *figures, struct fault *fault)
{
    cl_uint bits = 0;
    cl_int error = opencl_device_value(device, CL_DEVICE_ADDRESS_BITS, &bits, sizeof(bits));

    figures->address_bits = bits;
    return read_size(device, CL_DEVICE_GLOBAL_MEM_SIZE, "reading its memory size",
                     &figures->global_mem_size, fault) &&
           read_size(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, "reading its largest buffer",
                     &figures->max_alloc_size, fault) &&
           icd_check(error, "reading its address width", fault);
}

static bool probe_device(cl_device_id device, size_t ordinal, struct fault *fault)
{
    struct opencl_identity identity;
    struct figures figures = {};
    char vendor[256], version[256];

    if (!read_figures(device, &figures, fault))
        return false;
    if (!opencl_identify(device, &identity))
        return fail(fault, FAULT_SYSTEM_FAILURE, "the driver does not give its name or extensions");
    opencl_device_text(device, CL_DEVICE_VENDOR, vendor, sizeof(vendor));
    opencl_device_text(device, CL_DRIVER_VERSION, version, sizeof(version));

    const char *type = type_name(optional_bits(device, CL_DEVICE_TYPE));
    report_device(&(struct probed_device){
        .platform = identity.platform,
        .name = identity.name,
        .vendor = vendor,
        .vendor_id = optional_uint(device, CL_DEVICE_VENDOR_ID),
        .version = version,
        .type = type,
        .key = identity.key,
        .ordinal = ordinal,
        .uuid = unless_empty(identity.uuid),
        .pci = unless_empty(identity.pci),
        .figures = figures,
        .alignment = max_u64(optional_uint(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 1),
        .compute_units = optional_uint(device, CL_DEVICE_MAX_COMPUTE_UNITS),
        .unified_memory =
            same_text(type, "cpu") || optional_uint(device, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .svm = optional_bits(device, CL_DEVICE_SVM_CAPABILITIES) != 0,
        /* Only the name tells, as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb". */
        .partition = strstr(identity.name, " MIG ") != nullptr,
    });
    return true;
}

static void probe_platform(cl_platform_id platform)
{
    opencl_device_list devices;
    struct fault fault;

    if (!icd_check(opencl_list_devices(platform, &devices), "listing its devices", &fault))
        report_problem(&fault);
    for (size_t i = 0; i < devices.count; i++)
        if (!probe_device(devices.items[i], i, &fault)) {
            fail(&fault, fault.kind, "device %zu: %s", i, fault.message);
            report_problem(&fault);
        }
    free(devices.items);
}

void probe_opencl(const char *library)
{
    platform_list platforms;
    struct fault fault;

    if (!icd_load(library, &platforms, &fault))
        report_problem(&fault);
    EACH (platform, platforms)
        probe_platform(*platform);
    free(platforms.items);
}
