#include "daemon/devices/listing.h"

static struct device_info describe_device(const struct device *device, struct arena *arena)
{
    struct device_info info = {
        .id = device->id,
        .name = device_seen(device)->name,
        .type = device_seen(device)->type,
        .uuid = device->uuid,
        .pci = device->pci,
        .unified_memory = device->unified_memory,
        .physical_size = device->physical_size,
        .vendor = device_seen(device)->vendor,
        .size = device->size,
        .partition = device->partition,
        .nodes = device->nodes,
    };

    EACH (view, device->views)
        *ARENA_APPEND(arena, info.drivers) = (struct driver){
            .platform = view->seen->platform,
            .global_mem_size = view->seen->figures.global_mem_size,
            .max_alloc_size = view->seen->figures.max_alloc_size,
            .address_bits = view->seen->figures.address_bits,
            .family = view->family->name,
            .version = view->seen->version,
            .library = view->probed->library,
            .key = view->seen->key,
            .ordinal = view->seen->ordinal,
        };
    return info;
}

struct devices_reply table_describe(const struct table *table, struct arena *arena)
{
    struct devices_reply reply = {.problems = table->problems, .probing = !table->complete};

    EACH (device, table->devices) {
        *ARENA_APPEND(arena, reply.devices) = describe_device(device, arena);
        EACH (name, device->aliases)
            *ARENA_APPEND(arena, reply.aliases) = (struct alias){*name, device->id};
    }
    return reply;
}
