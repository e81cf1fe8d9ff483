#include "daemon/ledger/capacity.h"

#include "daemon/ledger/holders.h"

uint64_t capacity_host_room(const struct ledger *ledger)
{
    uint64_t room = ledger->host_available.value;

    for (const struct account *account = ledger->accounts; account; account = account->hh.next)
        if (account->card && account->card->source == SOURCE_HOST)
            room = sub_capped(room, account->reserved - account->attributed);
    return room;
}

maybe_u64 capacity_available(const struct ledger *ledger, const struct account *account)
{
    const struct card *card = account->card;
    uint64_t unreserved = account->verifying ? 0 : sub_capped(card->heap_size, account->reserved);
    maybe_u64 other_use = account_other_use(account);

    if (card->source == SOURCE_HOST)
        return ledger->host_available.known ? known(min_u64(unreserved, capacity_host_room(ledger)))
                                            : UNKNOWN;
    if (card->source == SOURCE_LEDGER)
        return known(unreserved);
    return other_use.known ? known(sub_capped(unreserved, other_use.value)) : UNKNOWN;
}

struct capacity capacity_of(const struct ledger *ledger, const struct card *card, uint64_t now_ms)
{
    const struct account *account = card->account;
    const struct measurement *last = &account->measurement;
    struct capacity capacity = {
        .device = card->id,
        .heap_size = card->heap_size,
        .reserved = account->reserved,
        .other_use = account_other_use(account),
        .available = capacity_available(ledger, account),
        .source = card_is_sampled(card) && last->source ? last->source : source_name(card->source),
    };

    if (card->source != SOURCE_LEDGER && capacity.available.known)
        capacity.age_ms = known(sub_capped(now_ms, last->taken_ms));
    return capacity;
}

static void tighten(struct ration *ration, uint64_t size, enum allowance_bound bound)
{
    if (size < ration->size)
        *ration = (struct ration){.size = size, .bound = bound};
}

/* Counts promises only, so that a job's limit does not move with its neighbours' use. */
static struct ration unreserved_ration(const struct person *owner, const struct card *card,
                                       const struct config *config)
{
    struct policy policy = policy_for(card, owner);
    struct ration ration = {.size = min_u64(card->heap_size, policy.heap_size),
                            .bound = ALLOWANCE_POLICY};

    tighten(&ration, sub_capped(card->heap_size, card->account->pool.promised),
            ALLOWANCE_UNRESERVED);
    if (policy.cap.known)
        tighten(&ration,
                sub_capped(policy.cap.value, account_holding(card->account, owner->uid).promised),
                ALLOWANCE_USER_CAP);
    if (config->admins_reserve && !card_is_cpu(card))
        tighten(&ration, 0, ALLOWANCE_ADMINS_ONLY);
    return ration;
}

struct ration capacity_ration(const struct lease *home, const struct card *card,
                              const struct config *config)
{
    maybe_u64 reserved = bundle_size(home, card->account);

    /* A process that reserved for itself keeps the policy on other cards; a job does not. */
    if (reserved.known || (!home->elastic && (home->n_joined > 0 || home->parent)))
        return (struct ration){!reserved.known, reserved.value, ALLOWANCE_RESERVATION};
    return unreserved_ration(&home->owner, card, config);
}
