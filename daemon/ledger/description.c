#include "daemon/ledger/description.h"

string_list lease_enforced_apis(const struct lease *lease, struct arena *arena)
{
    string_list apis = {0};

    for (size_t api = 0; api < N_APIS; api++)
        if (lease->enforced[api])
            *ARENA_APPEND(arena, apis) = api_names[api];
    return apis;
}

static maybe_u64 measured_use(const struct lease *lease, const struct grant *share)
{
    const struct device *device = share->account->device;

    if (!device)
        return UNKNOWN;
    if (device_is_sampled(device))
        return account_other_use(share->account).known ? known(share->used) : UNKNOWN;
    return device->source == SOURCE_HOST || lease->job || share->used ? known(share->used)
                                                                      : UNKNOWN;
}

struct reservation_info lease_describe(const struct lease *lease, uint64_t now_ms,
                                       struct arena *arena)
{
    struct reservation_info reservation = {
        .id = lease->id,
        .name = lease->name,
        .uid = lease->owner.uid,
        .parent = lease->parent ? lease->parent->id : NULL,
        .elastic = lease->elastic,
        .enforced = lease_enforced_apis(lease, arena),
    };

    if (lease->expires_ms.known)
        reservation.expires_in_ms = known(sub_capped(lease->expires_ms.value, now_ms));
    for (const struct grant *share = lease->shares; share; share = share->next)
        *ARENA_APPEND(arena, reservation.grants) =
            (struct grant_info){share->account->id, share->size, measured_use(lease, share)};
    /* A maker that also joined has two holds, and is listed once. */
    for (const struct hold *hold = lease->holds; hold; hold = hold->lease_next)
        if (!hold->joined || hold->holder != lease->maker)
            *ARENA_APPEND(arena, reservation.pids) = hold->holder->pid;
    return reservation;
}
