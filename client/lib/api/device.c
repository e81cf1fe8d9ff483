#include "client/lib/api/results.h"
#include "client/lib/devices.h"

/* Lists `count` of the devices, and frees `visibility`. */
static gpumem_status hand_out(struct visibility *visibility, const struct device_info *devices,
                              size_t count, const char *platform, gpumem_device **first)
{
    struct result *results;
    struct fault fault;
    bool made = results_new(&results, devices, sizeof(*devices), count, &visibility->raw, &fault);

    for (size_t i = 0; made && i < count; i++) {
        results[i].visible = ids_contain(visibility->visible, devices[i].id);
        results[i].platform = platform;
    }
    visibility_free(visibility);
    *first = (gpumem_device *)results;
    return made ? GPUMEM_OK : report(&fault);
}

gpumem_status gpumem_list_devices(gpumem *service, gpumem_device **first)
{
    struct visibility visibility;
    struct fault fault;

    if (!BEGIN(service, first, &fault) || !visibility_read(&visibility, service->client, &fault))
        return report(&fault);
    return hand_out(&visibility, visibility.table.devices.items, visibility.table.devices.count,
                    nullptr, first);
}

/* With no device in hand, a driver that is still being probed may be the cause. */
static gpumem_status report_missing(struct visibility *visibility, const char *otherwise)
{
    struct fault fault;
    bool probing = visibility->table.probing;

    fail_about(&fault, FAULT_NOT_READY, nullptr);
    visibility_free(visibility);
    return probing ? report(&fault) : report_as(GPUMEM_ERROR_NO_SUCH_DEVICE, "%s", otherwise);
}

gpumem_status gpumem_find_device(gpumem *service, const char *name, gpumem_device **device)
{
    struct visibility visibility;
    struct fault fault;

    if (!BEGIN(service, device, &fault) || !require_printable(name, "the device's name", &fault) ||
        !visibility_read(&visibility, service->client, &fault))
        return report(&fault);

    const struct device_info *found = name ? visibility_find(&visibility, name, &fault) : nullptr;
    if (!name && visibility_default(&visibility, &found, &fault) && !found)
        return report_missing(&visibility, "this process sees no device; see `gpumemctl status`");
    if (found)
        return hand_out(&visibility, found, 1, nullptr, device);
    visibility_free(&visibility);
    return report(&fault);
}

gpumem_status gpumem_find_opencl_device(gpumem *service, struct _cl_device_id *handle,
                                        gpumem_device **device)
{
    const struct driver *driver;
    struct visibility visibility;
    struct fault fault;

    if (!BEGIN(service, device, &fault) || !require(handle, "the cl_device_id", &fault) ||
        !visibility_read(&visibility, service->client, &fault))
        return report(&fault);

    const struct device_info *found = devices_find_opencl(&visibility.table, handle, &driver);
    if (!found)
        return report_missing(&visibility,
                              "gpumemd does not serve this OpenCL device; see `gpumemctl explain`");
    return hand_out(&visibility, found, 1, driver->platform, device);
}

void gpumem_device_free(gpumem_device *device)
{
    results_free(device);
}

const gpumem_device *gpumem_device_next(const gpumem_device *device)
{
    return result_next(device);
}

static const struct device_info *record(const gpumem_device *device)
{
    return result_record(device);
}

const char *gpumem_device_id(const gpumem_device *device)
{
    return record(device)->id;
}

const char *gpumem_device_name(const gpumem_device *device)
{
    return record(device)->name;
}

const char *gpumem_device_type(const gpumem_device *device)
{
    return record(device)->type;
}

const char *gpumem_device_uuid(const gpumem_device *device)
{
    return record(device)->uuid;
}

const char *gpumem_device_pci(const gpumem_device *device)
{
    return record(device)->pci;
}

const char *gpumem_device_platform(const gpumem_device *device)
{
    return ((const struct result *)device)->platform;
}

uint64_t gpumem_device_size(const gpumem_device *device)
{
    return record(device)->size;
}

bool gpumem_device_unified_memory(const gpumem_device *device)
{
    return record(device)->unified_memory;
}

bool gpumem_device_visible(const gpumem_device *device)
{
    return ((const struct result *)device)->visible;
}
