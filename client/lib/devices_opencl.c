/* Apart from devices.c, so that a module which never meets OpenCL links none of this. */
#include "client/lib/devices.h"

#include <stdlib.h>

#include "client/lib/device_order.h"
#include "proto/opencl_device.h"

static const struct driver *driver_with(const struct device_info *device,
                                        const struct opencl_identity *identity)
{
    EACH (driver, device->drivers)
        if (same_text(driver->platform, identity->platform) &&
            same_text(driver->key, identity->key))
            return driver;
    return nullptr;
}

/* Every device that has this identity, as the driver lists them with nothing hidden. */
static void gather_twins(device_order *twins, const struct devices_reply *table,
                         const struct opencl_identity *identity)
{
    EACH (device, table->devices) {
        const struct driver *driver = driver_with(device, identity);

        if (driver)
            twins->items[twins->count++] = (struct ranked_device){device, driver->ordinal};
    }
    order_sort(twins);
}

/* The n-th of the twins among those that their driver shows this process. */
static const struct device_info *pick_twin(device_order *listed, const struct devices_reply *table,
                                           const struct opencl_identity *identity, size_t n)
{
    const struct device_info *first = listed->items[0].device;
    enum vendor_rule rule = rule_of(driver_with(first, identity));

    if (rule != RULE_NONE && rule_covers(rule, first)) {
        order_gather(listed, table, rule);
        order_narrow(listed, rule);
    }
    EACH (ranked, *listed)
        if (driver_with(ranked->device, identity) && device_is_accessible(ranked->device) &&
            n-- == 0)
            return ranked->device;
    return nullptr;
}

const struct device_info *devices_find_opencl(const struct devices_reply *table,
                                              struct _cl_device_id *handle,
                                              const struct driver **driver)
{
    struct opencl_identity identity;
    const struct device_info *device = nullptr;
    device_order twins = {calloc(table->devices.count + 1, sizeof(struct ranked_device)), 0};

    if (twins.items && opencl_identify(handle, &identity))
        gather_twins(&twins, table, &identity);
    if (twins.count == 1)
        device = twins.items[0].device;
    else if (twins.count > 1)
        device = pick_twin(&twins, table, &identity, opencl_twins_before(handle, &identity));
    free(twins.items);
    *driver = device ? driver_with(device, &identity) : nullptr;
    return device;
}
