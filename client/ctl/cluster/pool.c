#include "client/ctl/cluster/pool.h"

#include <stdlib.h>

#include "client/ctl/output.h"

static bool is_cpu(const struct device_info *device)
{
    return same_text(device->type, "cpu");
}

static void add_member(struct offered_devices *pool, const struct device_info *device,
                       const struct capacity *capacity)
{
    struct offered_device *member = &pool->members.items[pool->members.count++];
    uint64_t available = capacity->machine_available.value;

    *member = (struct offered_device){device, capacity};
    pool->heap_size += capacity->heap_size;
    if (!capacity->machine_available.known)
        return;
    pool->total_available = known(pool->total_available.value + available);
    if (!pool->emptiest || available > pool->most_available.value) {
        pool->most_available = known(available);
        pool->emptiest = member;
    }
}

static void gather(struct offered_devices *pool)
{
    bool has_gpu = false;

    EACH (device, pool->table.devices)
        has_gpu |= !is_cpu(device);
    pool->members.items =
        must(calloc(pool->table.devices.count + 1, sizeof(struct offered_device)));
    EACH (device, pool->table.devices)
        EACH (capacity, pool->capacities.capacity)
            if (same_text(capacity->device, device->id) && !(has_gpu && is_cpu(device))) {
                add_member(pool, device, capacity);
                break;
            }
    if (pool->members.count == 0)
        pool->total_available = pool->most_available = known(0);
}

bool pool_take(struct offered_devices *pool, struct client *client, struct fault *fault)
{
    *pool = (struct offered_devices){0};
    if (!client_call(client, &method_list_devices, NULL, &pool->table, &pool->raws[0], fault) ||
        !client_call(client, &method_get_capacity, &(struct device_request){0}, &pool->capacities,
                     &pool->raws[1], fault))
        return false;
    gather(pool);
    return true;
}

void pool_free(struct offered_devices *pool)
{
    free(pool->members.items);
    raw_reply_free(&pool->raws[0]);
    raw_reply_free(&pool->raws[1]);
}
