#include "client/ctl/cluster/pool.h"

#include <poll.h>
#include <stdlib.h>

#include "client/ctl/output.h"
#include "client/lib/deadline.h"

#define RETRY_MS 200

static bool is_cpu(const struct device *device)
{
    return same_text(device->type, "cpu");
}

static void add_member(struct pool *pool, const struct device *device,
                       const struct capacity *capacity)
{
    struct member *member = &pool->members.items[pool->members.count++];
    uint64_t available = capacity->available.value;

    *member = (struct member){device, capacity};
    pool->heap_size += capacity->heap_size;
    if (!capacity->available.known)
        return;
    pool->total_available = known(pool->total_available.value + available);
    if (!pool->emptiest || available > pool->most_available.value) {
        pool->most_available = known(available);
        pool->emptiest = member;
    }
}

static void gather(struct pool *pool)
{
    bool has_gpu = false;

    EACH (device, pool->table.devices)
        has_gpu |= !is_cpu(device);
    pool->members.items = must(calloc(pool->table.devices.count + 1, sizeof(struct member)));
    EACH (device, pool->table.devices)
        EACH (capacity, pool->capacities.capacity)
            if (same_text(capacity->device, device->id) && !(has_gpu && is_cpu(device))) {
                add_member(pool, device, capacity);
                break;
            }
    if (pool->members.count == 0)
        pool->total_available = pool->most_available = known(0);
}

bool pool_take(struct pool *pool, struct link *link, struct fault *fault)
{
    *pool = (struct pool){0};
    if (!link_call(link, &method_list_devices, NULL, &pool->table, &pool->answers[0], fault) ||
        !link_call(link, &method_get_capacity, &(struct device_request){0}, &pool->capacities,
                   &pool->answers[1], fault))
        return false;
    gather(pool);
    return true;
}

void pool_free(struct pool *pool)
{
    free(pool->members.items);
    answer_free(&pool->answers[0]);
    answer_free(&pool->answers[1]);
}

/* The daemon says that a device does not exist only once every driver has answered. */
static bool probes_have_ended(struct link *link, struct fault *fault)
{
    struct limits_reply reply;
    struct answer answer;
    bool found = link_call(link, &method_get_limits, &(struct limits_request){.device = "none"},
                           &reply, &answer, fault);

    answer_free(&answer);
    return found || fault->kind == FAULT_NO_SUCH_DEVICE;
}

bool pool_await_probes(struct link *link, uint64_t wait_ms, struct fault *fault)
{
    uint64_t deadline = deadline_after(wait_ms);

    while (!probes_have_ended(link, fault)) {
        if (fault->kind != FAULT_NOT_READY || deadline_after(RETRY_MS) > deadline)
            return false;
        poll(NULL, 0, RETRY_MS);
    }
    return true;
}
