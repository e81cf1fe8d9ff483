/* CUDA_VISIBLE_DEVICES and its like. */
#include "tests/support/sim/icd.h"

#include <stdlib.h>

/* An item is an index, or the start of the name that the device has in such lists. */
static cl_device_id named_by(const char *item, const struct device_list *devices)
{
    char *end;
    size_t index = strtoul(item, &end, 10);

    if (end != item && !*end)
        return index < devices->count ? devices->items[index] : nullptr;
    for (size_t i = 0; *item && i < devices->count; i++) {
        const char *name = text_of(devices->items[i]->traits, "visible_as");

        if (name && strncmp(name, item, strlen(item)) == 0)
            return devices->items[i];
    }
    return nullptr;
}

static bool holds(const struct device_list *devices, cl_device_id device)
{
    for (size_t i = 0; i < devices->count; i++)
        if (devices->items[i] == device)
            return true;
    return false;
}

/* The list ends at its first bad item. */
static struct device_list listed(const char *value, const struct device_list *devices)
{
    struct device_list kept = {};
    char *rest = strdupa(value);

    for (const char *item; (item = strsep(&rest, ","));) {
        cl_device_id device = named_by(item, devices);

        if (!device || holds(&kept, device))
            break;
        kept.items[kept.count++] = device;
    }
    return kept;
}

static struct device_list in_first_order(const struct device_list *chosen,
                                         const struct device_list *devices)
{
    struct device_list kept = {};

    for (size_t i = 0; i < devices->count; i++)
        if (holds(chosen, devices->items[i]))
            kept.items[kept.count++] = devices->items[i];
    return kept;
}

void devices_keep_visible(struct device_list *devices)
{
    json_object *filters = member(driver, "filters");

    for (size_t i = 0; i < json_object_array_length(filters); i++) {
        json_object *filter = json_object_array_get_idx(filters, i);
        const char *value = getenv(text_of(filter, "variable"));

        if (!value || (!*value && !flag_of(filter, "empty_hides_all")))
            continue;

        struct device_list chosen = listed(value, devices);
        *devices = flag_of(filter, "reorders") ? chosen : in_first_order(&chosen, devices);
    }
}
