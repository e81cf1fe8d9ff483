#include "daemon/ledger/account.h"

/* An idle card is never quite empty: the kernel driver keeps page tables and rings on it. */
#define HOUSEKEEPING_MOST (64 * MIB)

void account_note_address(struct account *account, const char *address)
{
    free(account->address);
    account->address = xstrdup(address);
}

static struct holding *find_holding(const struct account *account, uint64_t uid)
{
    struct holding *holding;

    HASH_FIND(hh, account->holdings, &uid, sizeof(uid), holding);
    return holding;
}

struct holding account_holding(const struct account *account, uint64_t uid)
{
    const struct holding *holding = find_holding(account, uid);

    return holding ? *holding : (struct holding){0};
}

/* Adds the share to every sum that it is part of, or with -1 takes it out again. */
static void post(struct grant *share, int direction)
{
    uint64_t sign = (uint64_t)direction;
    struct account *account = share->account;
    struct pool *pool = share->parent ? &share->parent->pool : &account->pool;
    uint64_t reserved = max_u64(share->size, share->used);

    pool->promised += sign * share->size;
    pool->endless += share->endless ? sign * share->size : 0;
    if (share->parent)
        return;
    account->reserved += sign * reserved;
    account->attributed += sign * share->used;
    share->holding->promised += sign * share->size;
    share->holding->reserved += sign * reserved;
}

void account_enter(struct account *account, struct grant *share, uint64_t uid)
{
    share->account = account;
    if (!share->parent) {
        share->holding = find_holding(account, uid);
        if (!share->holding) {
            share->holding = xcalloc(1, sizeof(*share->holding));
            share->holding->uid = uid;
            HASH_ADD(hh, account->holdings, uid, sizeof(uid), share->holding);
        }
        share->holding->n_grants++;
    }
    post(share, 1);
}

void account_leave(struct grant *share)
{
    struct account *account = share->account;

    post(share, -1);
    if (share->used > 0)
        DL_DELETE2(account->measured, share, measured_prev, measured_next);
    /* Its processes are still inside the parent, and so is their memory. */
    if (share->parent)
        share->parent->own_used += share->used;
    if (share->holding && --share->holding->n_grants == 0) {
        HASH_DEL(account->holdings, share->holding);
        free(share->holding);
    }
}

void share_resize(struct grant *share, uint64_t size)
{
    post(share, -1);
    share->size = size;
    post(share, 1);
}

static void set_used(struct grant *share, uint64_t used)
{
    post(share, -1);
    share->used = used;
    post(share, 1);
}

void account_forget_use(struct account *account)
{
    struct grant *share;

    DL_FOREACH2 (account->measured, share, measured_next) {
        set_used(share, 0);
        share->own_used = 0;
    }
    account->measured = NULL;
}

void share_add_use(struct grant *share, uint64_t bytes)
{
    if (bytes == 0)
        return;
    share->own_used += bytes;
    for (; share; share = share->parent) {
        if (share->used == 0)
            DL_APPEND2(share->account->measured, share, measured_prev, measured_next);
        set_used(share, share->used + bytes);
    }
}

uint64_t share_unspent(const struct grant *share)
{
    return sub_capped(share->size, max_u64(share->pool.promised + share->own_used, share->used));
}

maybe_u64 account_other_use(const struct account *account)
{
    const struct measurement *last = &account->measurement;

    if (!account->device || !device_is_sampled(account->device) || !last->source || last->failed)
        return UNKNOWN;

    uint64_t other = sub_capped(sub_capped(account->device->size, last->free), account->attributed);
    bool strangers = last->listed > account->attributed;
    return known(
        !strangers && other <= min_u64(HOUSEKEEPING_MOST, account->device->size / 100) ? 0 : other);
}
