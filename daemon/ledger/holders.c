#include "daemon/ledger/holders.h"

struct holder *holders_find(const struct ledger *ledger, uint64_t pid)
{
    struct holder *holder;

    HASH_FIND(hh, ledger->holders, &pid, sizeof(pid), holder);
    return holder;
}

struct holder *holders_add(struct ledger *ledger, const struct process *process)
{
    struct holder *holder = xcalloc(1, sizeof(*holder));

    holder->pid = process->pid;
    holder->started = process->started;
    holder->uid = process->uid;
    holder->pidfd = process->pidfd;
    if (!ledger->holders || holder->started < ledger->earliest_start)
        ledger->earliest_start = holder->started;
    HASH_ADD(hh, ledger->holders, pid, sizeof(holder->pid), holder);
    quota_charge(ledger->quota, holder->uid, RESOURCE_PROCESSES, 1);
    return holder;
}

void holder_end_if_idle(struct ledger *ledger, struct holder *holder)
{
    if (holder->joined || holder->owned)
        return;
    if (ledger->on_holder_end)
        ledger->on_holder_end(ledger->context, holder);
    HASH_DEL(ledger->holders, holder);
    quota_refund(ledger->quota, holder->uid, RESOURCE_PROCESSES, 1);
    free(holder);
}

struct hold *hold_find(const struct holder *holder, const struct lease *lease, bool joined)
{
    struct hold *hold;

    DL_FOREACH2 (lease->holds, hold, lease_next)
        if (hold->holder == holder && hold->joined == joined)
            break;
    return hold;
}

static struct hold **list_of(const struct hold *hold)
{
    return hold->joined ? &hold->holder->joined : &hold->holder->owned;
}

static void forget_homes(const struct hold *hold)
{
    hold->holder->known_home = NULL;
    if (hold->lease->maker)
        hold->lease->maker->known_home = NULL;
}

struct hold *hold_add(struct ledger *ledger, struct holder *holder, struct lease *lease,
                      bool joined)
{
    struct hold *hold = xcalloc(1, sizeof(*hold));

    *hold = (struct hold){.holder = holder, .lease = lease, .joined = joined};
    struct hold **list = list_of(hold);
    DL_APPEND2(*list, hold, holder_prev, holder_next);
    DL_APPEND2(lease->holds, hold, lease_prev, lease_next);
    forget_homes(hold);
    lease->n_holds++;
    lease->n_joined += joined;
    ledger->n_joined += joined && !lease->elastic;
    quota_charge(ledger->quota, holder->uid, RESOURCE_HOLDS, 1);
    return hold;
}

void hold_remove(struct ledger *ledger, struct hold *hold)
{
    struct holder *holder = hold->holder;
    struct lease *lease = hold->lease;
    struct hold **list = list_of(hold);

    DL_DELETE2(*list, hold, holder_prev, holder_next);
    DL_DELETE2(lease->holds, hold, lease_prev, lease_next);
    forget_homes(hold);
    lease->n_holds--;
    lease->n_joined -= hold->joined;
    ledger->n_joined -= hold->joined && !lease->elastic;
    if (lease->maker == holder && !hold->joined)
        lease->maker = NULL;
    free(hold);
    quota_refund(ledger->quota, holder->uid, RESOURCE_HOLDS, 1);
    holder_end_if_idle(ledger, holder);
}

void holders_leave_lease(struct ledger *ledger, struct lease *lease)
{
    struct hold *hold, *next;

    DL_FOREACH_SAFE2 (lease->holds, hold, next, lease_next)
        hold_remove(ledger, hold);
}

void holder_died(struct ledger *ledger, struct holder *holder)
{
    uint64_t pid = holder->pid;

    /* Ending one reservation can take other holds with it, and the holder with the last. */
    for (; holder; holder = holders_find(ledger, pid)) {
        struct hold *hold = holder->owned ? holder->owned : holder->joined;
        struct lease *lease = hold->lease;

        hold_remove(ledger, hold);
        ledger_end_if_abandoned(ledger, lease);
    }
}

static struct lease *newest_joined(const struct holder *holder, bool elastic)
{
    struct lease *newest = NULL;
    const struct hold *hold;

    DL_FOREACH2 (holder->joined, hold, holder_next)
        if (hold->lease->elastic == elastic && (!newest || hold->lease->serial > newest->serial))
            newest = hold->lease;
    return newest;
}

struct lease *holder_scope(const struct holder *holder)
{
    return newest_joined(holder, false);
}

struct lease *holder_home(const struct holder *holder)
{
    struct lease *scope = holder_scope(holder);
    struct lease *shared = NULL;
    const struct hold *hold;

    /* One that others joined was probably made for them, so it comes second. */
    DL_FOREACH2 (holder->owned, hold, holder_next) {
        if (hold->lease->parent != scope)
            continue;
        if (hold->lease->n_joined == 0)
            return hold->lease;
        shared = shared ? shared : hold->lease;
    }
    return shared ? shared : scope ? scope : newest_joined(holder, true);
}

/*
 * The holds among which the rest of `home`'s budget is found. Only the one that its maker lives on
 * has any, or a process with many jobs would have its list walked for each of them.
 */
static const struct hold *bundle_candidates(const struct lease *home)
{
    struct holder *maker = home->maker;

    if (!maker || home->n_joined > 0)
        return NULL;
    if (!maker->known_home)
        maker->known_home = holder_home(maker);
    return maker->known_home == home ? maker->owned : NULL;
}

static bool is_bundled_with(const struct lease *lease, const struct lease *home)
{
    return lease != home && lease->n_joined == 0 && lease->parent == home->parent &&
           lease->maker == home->maker;
}

static void add_own_part(maybe_u64 *sum, const struct grant *share)
{
    if (share)
        *sum = known(sum->value + sub_capped(share->size, share->pool.promised));
}

maybe_u64 bundle_size(const struct lease *home, const struct account *account)
{
    maybe_u64 size = UNKNOWN;

    if (home->elastic)
        return UNKNOWN;
    add_own_part(&size, lease_share(home, account));
    for (const struct hold *hold = bundle_candidates(home); hold; hold = hold->holder_next)
        if (is_bundled_with(hold->lease, home))
            add_own_part(&size, lease_share(hold->lease, account));
    return size;
}

struct booking {
    const struct account *account;
    uint64_t left;
    struct grant *first;
};

static void fill(struct booking *booking, const struct lease *lease)
{
    struct grant *share = lease_share(lease, booking->account);

    if (!share)
        return;

    uint64_t part = min_u64(booking->left, share_unspent(share));
    share_add_use(share, part);
    booking->left -= part;
    booking->first = booking->first ? booking->first : share;
}

bool holders_book_use(const struct lease *home, const struct holder *holder,
                      const struct account *account, uint64_t bytes)
{
    struct booking booking = {account, bytes, NULL};
    const struct hold *hold;

    fill(&booking, home);
    for (hold = bundle_candidates(home); hold && booking.left; hold = hold->holder_next)
        if (is_bundled_with(hold->lease, home))
            fill(&booking, hold->lease);
    /* What overflows a nested reservation is its own overrun, not its parent's use. */
    for (hold = holder ? holder->joined : NULL; hold && booking.left; hold = hold->holder_next)
        if (!booking.first || !hold->lease->children)
            fill(&booking, hold->lease);
    for (hold = holder ? holder->owned : NULL; hold && booking.left; hold = hold->holder_next)
        if (hold->lease->n_joined == 0)
            fill(&booking, hold->lease);
    if (booking.first)
        share_add_use(booking.first, booking.left);
    return booking.first;
}
