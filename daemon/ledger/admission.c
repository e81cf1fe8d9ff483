#include "daemon/ledger/admission.h"

#include "daemon/ledger/capacity.h"
#include "proto/units.h"

/* What one device offers one demand. */
struct room {
    struct account *account;
    struct pool *pool;
    uint64_t need;
    maybe_u64 free;     /* now, earmarks aside */
    uint64_t earmarked; /* by earlier waiters */
    uint64_t soon;      /* once the reservations that have an end have ended */
    uint64_t ever;
    maybe_u64 cap;
    uint64_t cap_left;
};

static void survey_device(struct room *room, const struct ledger *ledger, const struct user *owner)
{
    struct account *account = room->account;
    uint64_t ending = account->pool.promised - account->pool.endless;
    uint64_t staying = account->reserved - ending + value_or(account_other_use(account), 0);

    room->pool = &account->pool;
    room->free = capacity_available(ledger, account);
    room->ever = account->device->heap_size;
    if (room->free.known)
        room->soon = min_u64(sub_capped(room->ever, staying), room->free.value + ending);
    room->cap = policy_for(account->device, owner).cap;
    if (room->cap.known)
        room->cap_left = sub_capped(room->cap.value, account_holding(account, owner->uid).reserved);
}

static void survey_parent(struct room *room, struct grant *parent)
{
    room->pool = &parent->pool;
    room->free = known(share_unspent(parent));
    room->soon = sub_capped(parent->size, parent->own_used + parent->pool.endless);
    room->ever = parent->size;
}

static struct room probed(const struct ledger *ledger, const struct demand *demand,
                          struct account *account, uint64_t pass)
{
    struct grant *parent = demand->parent ? lease_share(demand->parent, account) : NULL;
    const struct grant *own = demand->growing ? lease_share(demand->growing, account) : NULL;
    struct room room = {
        .account = account, .need = demand->size, .free = known(0), .cap_left = UINT64_MAX};

    if (own)
        room.need = sub_capped(demand->size, parent ? own->size : max_u64(own->size, own->used));
    if (!account->device || (demand->parent && !parent))
        return room;
    if (parent)
        survey_parent(&room, parent);
    else
        survey_device(&room, ledger, demand->owner);
    room.earmarked = room.pool->pass == pass ? room.pool->earmarked : 0;
    return room;
}

static uint64_t unearmarked(const struct room *room)
{
    return sub_capped(room->free.value, room->earmarked);
}

static enum judgement judge_room(const struct room *room, uint64_t size)
{
    if (size > min_u64(room->ever, value_or(room->cap, UINT64_MAX)))
        return JUDGED_NEVER;
    return room->free.known && room->need <= min_u64(unearmarked(room), room->cap_left)
               ? JUDGED_FITS
               : JUDGED_NOT_NOW;
}

static bool is_hopeful(const struct room *room)
{
    return room->pool && room->need <= min_u64(room->soon, room->cap_left);
}

static void explain_shortage(const struct room *room, const struct demand *demand,
                             struct fault *fault)
{
    const char *device = room->account->id;
    struct short_text asked = format_size(demand->size);

    if (!room->account->device)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s is gone", device);
    else if (!room->pool)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "the enclosing reservation has nothing on %s", device);
    else if (demand->size > room->ever)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s can never fit: the %s on %s is %s", asked.text,
             demand->parent ? "enclosing reservation" : "heap", device,
             format_size(room->ever).text);
    else if (room->account->verifying)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s is being verified", device);
    else if (!room->free.known)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY,
             "what is free on %s is unknown, since its source (%s) does not answer", device,
             source_name(room->account->device->source));
    else
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s does not fit: %s is available%s on %s%s",
             asked.text, format_size(unearmarked(room)).text,
             demand->parent ? " in the enclosing reservation" : "", device,
             room->earmarked ? " after earlier waiters" : "");
    fault->requested = demand->size;
    fault->available = room->free.known ? known(unearmarked(room)) : UNKNOWN;
}

static void explain_refusal(const struct room *room, const struct demand *demand,
                            struct fault *fault)
{
    bool capped =
        room->cap.known && (room->need > room->cap_left || demand->size > room->cap.value);

    if (capped && demand->size <= room->ever)
        fail_limit(fault, "heap_size", "%s is over the user's cap of %s on %s, of which %s is left",
                   format_size(demand->size).text, format_size(room->cap.value).text,
                   room->account->id, format_size(room->cap_left).text);
    else
        explain_shortage(room, demand, fault);
}

/* Devices in host memory draw on one store, so each can have room although all together do not. */
static bool host_has_room(const struct ledger *ledger, const struct demand *demand, uint64_t pass,
                          struct fault *fault)
{
    uint64_t need = 0;
    uint64_t room = capacity_host_room(ledger);

    EACH (account, demand->accounts)
        if ((*account)->device->source == SOURCE_HOST)
            need = add_capped(need, probed(ledger, demand, *account, pass).need);
    if (need <= room || !fault)
        return need <= room;
    fail(fault, FAULT_NOT_ENOUGH_MEMORY,
         "these devices share host memory, of which %s is available", format_size(room).text);
    fault->requested = need;
    fault->available = known(room);
    return false;
}

/* What tells apart devices that were judged alike. */
static uint64_t offer(const struct room *room, enum judgement judgement)
{
    return judgement == JUDGED_NEVER ? room->ever : unearmarked(room);
}

enum judgement admission_judge(const struct ledger *ledger, const struct demand *demand,
                               uint64_t pass, struct account **chosen, struct fault *fault)
{
    /* Of several that will do, the best device decides; of several that are needed, the worst. */
    struct room decisive = probed(ledger, demand, demand->accounts.items[0], pass);
    enum judgement result = judge_room(&decisive, demand->size);

    for (size_t i = 1; i < demand->accounts.count; i++) {
        struct room room = probed(ledger, demand, demand->accounts.items[i], pass);
        enum judgement own = judge_room(&room, demand->size);
        bool better = own < result || (own == result && offer(&room, own) > offer(&decisive, own));

        if (demand->any_one ? better : own > result) {
            decisive = room;
            result = own;
        }
    }
    *chosen = decisive.account;
    if (result == JUDGED_FITS)
        return demand->any_one || demand->parent || host_has_room(ledger, demand, pass, fault)
                   ? JUDGED_FITS
                   : JUDGED_NOT_NOW;
    if (fault)
        explain_refusal(&decisive, demand, fault);
    return result;
}

static void earmark(const struct room *room, uint64_t pass)
{
    room->pool->earmarked = add_capped(room->earmarked, room->need);
    room->pool->pass = pass;
}

/* Only the emptiest: it can then only get emptier, while the others stay open to everyone. */
static void earmark_one(const struct ledger *ledger, const struct demand *demand, uint64_t pass)
{
    struct room best = {0};

    EACH (account, demand->accounts) {
        struct room room = probed(ledger, demand, *account, pass);

        if (is_hopeful(&room) && (!best.pool || unearmarked(&room) > unearmarked(&best)))
            best = room;
    }
    if (best.pool)
        earmark(&best, pass);
}

static void earmark_all(const struct ledger *ledger, const struct demand *demand, uint64_t pass)
{
    EACH (account, demand->accounts) {
        struct room room = probed(ledger, demand, *account, pass);

        if (!is_hopeful(&room))
            return;
    }
    EACH (account, demand->accounts) {
        struct room room = probed(ledger, demand, *account, pass);

        if (room.pool)
            earmark(&room, pass);
    }
}

void admission_earmark(const struct ledger *ledger, const struct demand *demand, uint64_t pass)
{
    if (demand->any_one)
        earmark_one(ledger, demand, pass);
    else
        earmark_all(ledger, demand, pass);
}

void admission_grant(const struct ledger *ledger, const struct demand *demand, uint64_t pass,
                     struct account *chosen, struct lease *lease)
{
    EACH (account, demand->accounts)
        if (!demand->any_one || *account == chosen)
            lease_add_share(lease, *account, demand->size);
    if (!demand->take_all)
        return;
    for (struct grant *share = lease->shares; share; share = share->next) {
        struct room room = probed(ledger, demand, share->account, pass);

        share_resize(share, share->size + min_u64(unearmarked(&room), room.cap_left));
    }
}
