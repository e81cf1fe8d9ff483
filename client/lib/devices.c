#include "client/lib/devices.h"

#include <stdlib.h>
#include <strings.h>

#include "client/lib/device_order.h"
#include "client/lib/environment.h"
#include "client/lib/raw_reply.h"

static bool same_name(const char *a, const char *b)
{
    return a && strcasecmp(a, b) == 0;
}

const struct device_info *devices_find(const struct devices_reply *table, const char *name)
{
    const struct device_info *found = nullptr;
    const char *aliased = nullptr;
    size_t matches = 0;

    EACH (alias, table->aliases)
        if (same_text(alias->name, name)) {
            matches += aliased && !same_text(aliased, alias->device);
            aliased = alias->device;
        }
    EACH (device, table->devices) {
        if (same_text(device->id, name))
            return device;
        if (same_name(device->uuid, name) || same_name(device->pci, name) ||
            same_text(device->id, aliased)) {
            found = device;
            matches++;
        }
    }
    return matches == 1 ? found : nullptr;
}

const struct driver *device_driver(const struct device_info *device, const char *platform)
{
    EACH (driver, device->drivers)
        if (same_text(driver->platform, platform))
            return driver;
    return nullptr;
}

bool ids_contain(string_list ids, const char *id)
{
    EACH (other, ids)
        if (same_text(*other, id))
            return true;
    return false;
}

static bool order_init(device_order *listed, const struct devices_reply *table, size_t how_many)
{
    struct ranked_device *room = calloc(how_many * table->devices.count + 1, sizeof(*room));

    for (size_t i = 0; room && i < how_many; i++)
        listed[i] = (device_order){room + i * table->devices.count, 0};
    return room;
}

/* Whoever hides a card from one of its drivers means the card. */
static bool is_visible(const struct device_info *device, const device_order shown[RULE_NONE])
{
    bool covered = false;

    for (enum vendor_rule rule = 0; rule < RULE_NONE; rule++) {
        if (!rule_covers(rule, device))
            continue;
        if (order_place(&shown[rule], device->id) == shown[rule].count)
            return false;
        covered = true;
    }
    return covered || device_is_accessible(device);
}

bool devices_visible(const struct devices_reply *table, string_list *ids)
{
    device_order shown[RULE_NONE];

    *ids = (string_list){};
    if (!order_init(shown, table, RULE_NONE))
        return false;
    for (enum vendor_rule rule = 0; rule < RULE_NONE; rule++) {
        order_gather(&shown[rule], table, rule);
        order_narrow(&shown[rule], rule);
    }
    ids->items = calloc(table->devices.count + 1, sizeof(*ids->items));
    EACH (device, table->devices)
        if (ids->items && environment_shows(table, device->id) && is_visible(device, shown))
            ids->items[ids->count++] = device->id;
    free(shown[0].items);
    return ids->items;
}

/* HIP picks from what ROCr shows by these two, so their old indices would now be wrong. */
static bool clear_hip_variables(struct fault *fault)
{
    return environment_set("HIP_VISIBLE_DEVICES", nullptr, fault) &&
           environment_set("CUDA_VISIBLE_DEVICES", nullptr, fault);
}

bool devices_show_only(const struct devices_reply *table, string_list ids, struct fault *fault)
{
    device_order listed[RULE_NONE];

    if (!order_init(listed, table, RULE_NONE))
        return fail_no_memory(fault);
    for (enum vendor_rule rule = 0; rule < RULE_NONE; rule++)
        order_gather(&listed[rule], table, rule);

    bool done = listed[RULE_ROCR].count == 0 || clear_hip_variables(fault);
    for (enum vendor_rule rule = 0; done && rule < RULE_NONE; rule++)
        done = listed[rule].count == 0 || order_select(&listed[rule], rule, ids, fault);
    free(listed[0].items);
    return done;
}
