#include "daemon/ledger/description.h"

string_list lease_enforced_apis(const struct lease *lease, struct arena *arena)
{
    string_list apis = {0};

    for (size_t api = 0; api < N_APIS; api++)
        if (lease->enforced[api])
            *ARENA_APPEND(arena, apis) = api_names[api];
    return apis;
}

static maybe_u64 measured_use(const struct lease *lease, const struct share *share)
{
    const struct card *card = share->account->card;

    if (!card)
        return UNKNOWN;
    if (card_is_sampled(card))
        return account_other_use(share->account).known ? known(share->used) : UNKNOWN;
    return card->source == SOURCE_HOST || lease->job || share->used ? known(share->used) : UNKNOWN;
}

struct reservation lease_describe(const struct lease *lease, uint64_t now_ms, struct arena *arena)
{
    struct reservation reservation = {
        .id = lease->id,
        .name = lease->name,
        .uid = lease->owner.uid,
        .parent = lease->parent ? lease->parent->id : NULL,
        .elastic = lease->elastic,
        .enforced = lease_enforced_apis(lease, arena),
    };

    if (lease->expires_ms.known)
        reservation.expires_in_ms = known(sub_capped(lease->expires_ms.value, now_ms));
    for (const struct share *share = lease->shares; share; share = share->next)
        *ARENA_APPEND(arena, reservation.grants) =
            (struct grant){share->account->device, share->size, measured_use(lease, share)};
    /* A maker that also joined has two holds, and is listed once. */
    for (const struct hold *hold = lease->holds; hold; hold = hold->lease_next)
        if (!hold->joined || hold->holder != lease->maker)
            *ARENA_APPEND(arena, reservation.pids) = hold->holder->pid;
    return reservation;
}
