#include "daemon/ledger/capacity.h"

#include "daemon/ledger/holders.h"

uint64_t capacity_host_room(const struct ledger *ledger)
{
    uint64_t room = ledger->host_available.value;

    for (const struct account *account = ledger->accounts; account; account = account->hh.next)
        if (account->device && account->device->source == SOURCE_HOST)
            room = sub_capped(room, account->reserved - account->attributed);
    return room;
}

maybe_u64 capacity_available(const struct ledger *ledger, const struct account *account)
{
    const struct device *device = account->device;
    uint64_t unreserved = account->verifying ? 0 : sub_capped(device->heap_size, account->reserved);
    maybe_u64 other_use = account_other_use(account);

    if (device->source == SOURCE_HOST)
        return ledger->host_available.known ? known(min_u64(unreserved, capacity_host_room(ledger)))
                                            : UNKNOWN;
    if (device->source == SOURCE_LEDGER)
        return known(unreserved);
    return other_use.known ? known(sub_capped(unreserved, other_use.value)) : UNKNOWN;
}

struct capacity capacity_of(const struct ledger *ledger, const struct device *device,
                            uint64_t now_ms)
{
    const struct account *account = device->account;
    const struct measurement *last = &account->measurement;
    struct capacity capacity = {
        .device = device->id,
        .heap_size = device->heap_size,
        .reserved = account->reserved,
        .other_use = account_other_use(account),
        .available = capacity_available(ledger, account),
        .source =
            device_is_sampled(device) && last->source ? last->source : source_name(device->source),
    };

    if (device->source != SOURCE_LEDGER && capacity.available.known)
        capacity.age_ms = known(sub_capped(now_ms, last->taken_ms));
    return capacity;
}

static void tighten(struct ration *ration, uint64_t size, enum limit_bound bound)
{
    if (size < ration->size)
        *ration = (struct ration){.size = size, .bound = bound};
}

/* Counts promises only, so that a job's limit does not move with its neighbours' use. */
static struct ration unreserved_ration(const struct user *owner, const struct device *device,
                                       const struct config *config)
{
    struct policy policy = policy_for(device, owner);
    struct ration ration = {.size = min_u64(device->heap_size, policy.heap_size),
                            .bound = LIMIT_POLICY};

    tighten(&ration, sub_capped(device->heap_size, device->account->pool.promised),
            LIMIT_UNRESERVED);
    if (policy.cap.known)
        tighten(&ration,
                sub_capped(policy.cap.value, account_holding(device->account, owner->uid).promised),
                LIMIT_USER_CAP);
    if (config->admins_reserve && !device_is_cpu(device))
        tighten(&ration, 0, LIMIT_ADMINS_ONLY);
    return ration;
}

struct ration capacity_ration(const struct lease *home, const struct device *device,
                              const struct config *config)
{
    maybe_u64 reserved = bundle_size(home, device->account);

    /* A process that reserved for itself keeps the policy on other cards; a job does not. */
    if (reserved.known || (!home->elastic && (home->n_joined > 0 || home->parent)))
        return (struct ration){!reserved.known, reserved.value, LIMIT_RESERVATION};
    return unreserved_ration(&home->owner, device, config);
}
