#include "client/ctl/cluster/offered.h"

#include <stdlib.h>

#include "client/ctl/output.h"

static bool is_cpu(const struct device_info *device)
{
    return same_text(device->type, "cpu");
}

static void add_device(struct offered_devices *offered, const struct device_info *device,
                       const struct capacity *capacity)
{
    struct offered_device *entry = &offered->devices.items[offered->devices.count++];
    uint64_t available = capacity->machine_available.value;

    *entry = (struct offered_device){device, capacity};
    offered->heap_size += capacity->heap_size;
    if (!capacity->machine_available.known)
        return;
    offered->total_available = known(offered->total_available.value + available);
    if (!offered->emptiest || available > offered->most_available.value) {
        offered->most_available = known(available);
        offered->emptiest = entry;
    }
}

static void gather(struct offered_devices *offered)
{
    bool has_gpu = false;

    EACH (device, offered->table.devices)
        has_gpu |= !is_cpu(device);
    offered->devices.items =
        must(calloc(offered->table.devices.count + 1, sizeof(struct offered_device)));
    EACH (device, offered->table.devices)
        EACH (capacity, offered->capacities.capacity)
            if (same_text(capacity->device, device->id) && !(has_gpu && is_cpu(device))) {
                add_device(offered, device, capacity);
                break;
            }
    if (offered->devices.count == 0)
        offered->total_available = offered->most_available = known(0);
}

bool offered_read(struct offered_devices *offered, struct client *client, struct fault *fault)
{
    *offered = (struct offered_devices){};
    if (!client_call(client, &method_list_devices, nullptr, &offered->table, &offered->raws[0],
                     fault) ||
        !client_call(client, &method_get_capacity, &(struct device_request){}, &offered->capacities,
                     &offered->raws[1], fault))
        return false;
    gather(offered);
    return true;
}

void offered_free(struct offered_devices *offered)
{
    free(offered->devices.items);
    raw_reply_free(&offered->raws[0]);
    raw_reply_free(&offered->raws[1]);
}
