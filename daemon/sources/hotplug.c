#include "daemon/sources/hotplug.h"

#include <stdlib.h>

#include "daemon/host/inventory.h"

#define SETTLE_MS 500

static bool concerns_a_gpu(sd_device *device)
{
    sd_device_action_t action;
    const char *pci_class;

    if (sd_device_get_action(device, &action) < 0)
        return false;
    /* Other than PCI, only graphics subsystems pass the filter: these are their device files. */
    if (sd_device_get_property_value(device, "PCI_CLASS", &pci_class) < 0)
        return action == SD_DEVICE_ADD || action == SD_DEVICE_REMOVE;
    return pci_class_is_gpu(strtoul(pci_class, nullptr, 16)) &&
           (action == SD_DEVICE_BIND || action == SD_DEVICE_UNBIND);
}

static void on_settled(uv_timer_t *timer)
{
    struct hotplug *hotplug = timer->data;

    hotplug->on_change(hotplug->context);
}

static int on_device([[maybe_unused]] sd_device_monitor *monitor, sd_device *device, void *context)
{
    struct hotplug *hotplug = context;

    if (concerns_a_gpu(device))
        uv_timer_start(&hotplug->settle, on_settled, SETTLE_MS, 0);
    return 0;
}

static void on_readable(uv_poll_t *poll, [[maybe_unused]] int status, [[maybe_unused]] int events)
{
    struct hotplug *hotplug = poll->data;

    sd_event_run(hotplug->event, 0);
}

int hotplug_start(struct hotplug *hotplug, uv_loop_t *loop)
{
    static const char *const subsystems[] = {"pci", "drm", "kfd"};
    int result = sd_event_new(&hotplug->event);

    if (result >= 0)
        result = sd_device_monitor_new(&hotplug->monitor);
    for (size_t i = 0; result >= 0 && i < COUNT_OF(subsystems); i++)
        result = sd_device_monitor_filter_add_match_subsystem_devtype(hotplug->monitor,
                                                                      subsystems[i], nullptr);
    if (result >= 0)
        result = sd_device_monitor_attach_event(hotplug->monitor, hotplug->event);
    if (result >= 0)
        result = sd_device_monitor_start(hotplug->monitor, on_device, hotplug);
    if (result >= 0)
        result = uv_poll_init(loop, &hotplug->poll, sd_event_get_fd(hotplug->event));
    if (result < 0)
        return result;
    uv_timer_init(loop, &hotplug->settle);
    hotplug->poll.data = hotplug->settle.data = hotplug;
    return uv_poll_start(&hotplug->poll, UV_READABLE, on_readable);
}
