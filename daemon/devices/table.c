#include "daemon/devices/table.h"

#include <stdlib.h>
#include <strings.h>

const char *source_name(enum source source)
{
    static const char *const names[] = {
        [SOURCE_LEDGER] = "ledger", [SOURCE_HOST] = "host",     [SOURCE_NVML] = "nvml",
        [SOURCE_AMDGPU] = "amdgpu", [SOURCE_FDINFO] = "fdinfo",
    };
    return names[source];
}

void table_add_problem(struct table *table, const char *source, const char *message)
{
    *ARENA_APPEND(&table->arena, table->problems) = (struct problem){source, message};
}

void table_free(struct table *table)
{
    if (!table)
        return;
    rulebook_clear(&table->rulebook);
    arena_free(&table->arena);
    free(table);
}

/* NVIDIA's tools put a tag before a UUID, and eight digits in a PCI domain. */
const char *plain_device_name(const char *name)
{
    if (strncasecmp(name, "GPU-", 4) == 0 || strncasecmp(name, "MIG-", 4) == 0)
        return name + 4;
    return strncmp(name, "0000", 4) == 0 && strcspn(name, ":") == 8 && name[8] ? name + 4 : name;
}

static bool answers_to(const struct device *device, const char *name)
{
    EACH (alias, device->aliases)
        if (strcasecmp(*alias, name) == 0)
            return true;
    if (device->uuid && strcasecmp(device->uuid, name) == 0)
        return true;

    /* lspci leaves the domain out. */
    const char *after_domain = device->pci ? strchr(device->pci, ':') : nullptr;
    return after_domain &&
           (strcasecmp(device->pci, name) == 0 || strcasecmp(after_domain + 1, name) == 0);
}

struct device *table_find(const struct table *table, const char *name)
{
    const char *plain = plain_device_name(name);
    struct device *found = nullptr;

    EACH (device, table->devices)
        if (same_text(device->id, name))
            return device;
    EACH (device, table->devices)
        if (strcasecmp(device->id, name) == 0 ||
            (plain != name && strcasecmp(device->id, plain) == 0))
            return device;
    EACH (device, table->devices)
        if (answers_to(device, plain)) {
            if (found)
                return nullptr; /* such as the address of several partitions */
            found = device;
        }
    return found;
}
