#include "daemon/devices/identity.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/devices/policy.h"

/* Short enough that two slugs and a number fit in DEVICE_ID_SIZE. */
#define SLUG_MOST 34
/* More than a card has drivers. Every rule is matched against every alias. */
#define ALIASES_MOST 16

const char *slug(struct arena *arena, const char *text)
{
    /* Mesa appends the kernel's and LLVM's versions in brackets. */
    const char *end = strstr(text, " (");
    char *out = arena_calloc(arena, SLUG_MOST + 1, 1);
    size_t length = 0;

    for (const char *at = text; *at && at != end && length < SLUG_MOST; at++) {
        if (isalnum((unsigned char)*at))
            out[length++] = (char)tolower((unsigned char)*at);
        else if (length > 0 && out[length - 1] != '-')
            out[length++] = '-';
    }
    if (length > 0 && out[length - 1] == '-')
        out[length - 1] = '\0';
    return out;
}

static bool has_sibling_of(const struct device *device, const struct driver_view *view)
{
    EACH (own, device->views)
        if (views_are_siblings(own, view))
            return true;
    return false;
}

bool devices_share_a_platform(const struct device *a, const struct device *b)
{
    EACH (view, a->views)
        if (has_sibling_of(b, view))
            return true;
    return false;
}

/* Whether these are one device, shown by a driver that is registered twice and gives no address. */
static bool repeats(const struct probed_device *a, const struct probed_device *b)
{
    return !a->pci && !a->uuid && a->ordinal == b->ordinal && same_text(a->key, b->key) &&
           same_text(a->platform, b->platform);
}

static bool shows_device(const struct driver_view *view, const struct device *device)
{
    if (has_sibling_of(device, view))
        return false;
    EACH (own, device->views)
        if (repeats(own->seen, view->seen) ||
            (same_text(own->uuid, view->uuid) &&
             (!own->pci || !view->pci || same_text(own->pci, view->pci))))
            return true;
    return same_text(device->pci, view->pci) && !device->partition && !view->partition;
}

static void add_view(struct table *table, struct device *device, const struct driver_view *view)
{
    *ARENA_APPEND(&table->arena, device->views) = *view;
    if (!device->uuid)
        device->uuid = view->uuid;
    else if (view->uuid)
        *ARENA_APPEND(&table->arena, device->aliases) = view->uuid;
    if (!device->pci)
        device->pci = view->pci;
    device->partition |= view->partition;
}

static void place_view(struct table *table, const struct driver_view *view)
{
    EACH (device, table->devices)
        if (shows_device(view, device)) {
            add_view(table, device, view);
            return;
        }
    if (!view->probed->adds_none)
        add_view(table, ARENA_APPEND(&table->arena, table->devices), view);
}

/* A name made of what outlasts a reboot and a driver update; a CPU's own name does not. */
static const char *stable_name(struct arena *arena, const struct device *device)
{
    const struct driver_view *view = &device->views.items[0];
    const char *driver = same_text(view->family->name, "unknown")
                             ? slug(arena, view->seen->platform)
                             : view->family->name;

    if (device->pci)
        return arena_printf(arena, "%s-part", device->pci);
    if (view->seen->pci)
        return arena_printf(arena, "bus-%.16s", view->seen->pci);
    return arena_printf(arena, "%s-%s", driver,
                        device_is_cpu(device) ? "cpu" : slug(arena, view->seen->name));
}

static bool id_is_taken(const struct table *table, const char *id)
{
    EACH (device, table->devices)
        if (same_text(device->id, id))
            return true;
    return false;
}

static const char *unique(struct table *table, const char *name)
{
    const char *id = name;

    for (unsigned twin = 2; id_is_taken(table, id); twin++)
        id = arena_printf(&table->arena, "%s-%u", name, twin);
    return id;
}

static void name_device(struct table *table, struct device *device)
{
    const char *fallback =
        device->pci && !device->partition ? device->pci : stable_name(&table->arena, device);

    device->id = unique(table, device->uuid ? device->uuid : fallback);
    /* The name that it had before a driver update gave it a UUID. */
    if (device->uuid && !device->partition)
        *ARENA_APPEND(&table->arena, device->aliases) = fallback;
}

static void absorb(struct table *table, struct device *into, struct device *device)
{
    EACH (view, device->views)
        add_view(table, into, view);
    *ARENA_APPEND(&table->arena, into->aliases) = device->id;
    *device = table->devices.items[--table->devices.count];
}

static void apply_alias(struct table *table, const struct rule *rule)
{
    struct device *into = table_find(table, rule->same_as);

    EACH (device, table->devices) {
        if (device == into || !rule_matches_device(rule, device))
            continue;
        /* While the same_as device is missing, this one takes its name, and so its reservations. */
        if (!into && device->aliases.count < ALIASES_MOST) {
            *ARENA_APPEND(&table->arena, device->aliases) = plain_device_name(rule->same_as);
        } else if (into && !devices_share_a_platform(device, into)) {
            absorb(table, into, device);
            return;
        }
    }
    if (table->complete)
        table_add_problem(table, rule->origin,
                          arena_printf(&table->arena,
                                       "same_as = %s joins nothing: it and match_id must "
                                       "name two devices from different drivers",
                                       rule->same_as));
}

static int compare_devices(const void *left, const void *right)
{
    const struct device *a = left;
    const struct device *b = right;
    int order = device_is_cpu(a) - device_is_cpu(b);

    if (order == 0)
        order = strcmp(a->pci ? a->pci : "~", b->pci ? b->pci : "~");
    return order ? order : strverscmp(a->id, b->id);
}

void identity_make_devices(struct table *table, view_list views, const struct config *config)
{
    EACH (view, views)
        if (!view->probed->adds_none)
            place_view(table, view);
    EACH (view, views)
        if (view->probed->adds_none)
            place_view(table, view);
    EACH (device, table->devices)
        name_device(table, device);
    EACH (rule, config->rules)
        if (rule->same_as)
            apply_alias(table, rule);
    if (table->devices.items)
        qsort(table->devices.items, table->devices.count, sizeof(struct device), compare_devices);
}
