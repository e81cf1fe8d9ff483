/* Apart from devices.c, so that a module which never meets OpenCL links none of this. */
#include "client/lib/devices.h"

#include <stdlib.h>

#include "client/lib/lineup.h"
#include "proto/opencl_device.h"

static const struct driver *driver_with(const struct device *device,
                                        const struct opencl_identity *identity)
{
    EACH (driver, device->drivers)
        if (same_text(driver->platform, identity->platform) &&
            same_text(driver->key, identity->key))
            return driver;
    return NULL;
}

/* Every device that answers to the identity, as the driver lists them with nothing hidden. */
static void gather_twins(lineup *twins, const struct devices_reply *table,
                         const struct opencl_identity *identity)
{
    EACH (device, table->devices) {
        const struct driver *driver = driver_with(device, identity);

        if (driver)
            twins->items[twins->count++] = (struct seat){device, driver->ordinal};
    }
    lineup_sort(twins);
}

/* The n-th of the twins among those that their driver shows this process. */
static const struct device *pick_twin(lineup *seats, const struct devices_reply *table,
                                      const struct opencl_identity *identity, size_t n)
{
    const struct device *first = seats->items[0].device;
    enum vendor_rule rule = rule_of(driver_with(first, identity));

    if (rule != RULE_NONE && rule_covers(rule, first)) {
        lineup_gather(seats, table, rule);
        lineup_narrow(seats, rule);
    }
    EACH (seat, *seats)
        if (driver_with(seat->device, identity) && device_is_accessible(seat->device) && n-- == 0)
            return seat->device;
    return NULL;
}

const struct device *devices_find_opencl(const struct devices_reply *table,
                                         struct _cl_device_id *handle, const struct driver **driver)
{
    struct opencl_identity identity;
    const struct device *device = NULL;
    lineup twins = {calloc(table->devices.count + 1, sizeof(struct seat)), 0};

    if (twins.items && opencl_identify(handle, &identity))
        gather_twins(&twins, table, &identity);
    if (twins.count == 1)
        device = twins.items[0].device;
    else if (twins.count > 1)
        device = pick_twin(&twins, table, &identity, opencl_twins_before(handle, &identity));
    free(twins.items);
    *driver = device ? driver_with(device, &identity) : NULL;
    return device;
}
