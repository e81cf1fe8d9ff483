#include "daemon/ledger/capacity.h"

#include "daemon/ledger/pool.h"

/* An idle card is never quite empty: the kernel driver keeps page tables and rings on it. */
#define HOUSEKEEPING_MOST (64 * MIB)

static uint64_t held(const struct sums *sums)
{
    return sums->claimed - sums->slack;
}

maybe_u64 books_other_use(const struct books *books)
{
    const struct measurement *last = &books->measurement;
    const struct device *device = books->device;
    uint64_t in_jobs = books->pool.sums.measured;

    if (!device || !device_is_sampled(device) || !last->source || last->failed)
        return UNKNOWN;

    uint64_t other = sub_capped(sub_capped(device->size, last->free), in_jobs);
    bool housekeeping =
        last->listed <= in_jobs && other <= min_u64(HOUSEKEEPING_MOST, device->size / 100);
    return known(housekeeping ? 0 : other);
}

bool books_share_memory(const struct books *a, const struct books *b)
{
    if (a == b || !a->device || !b->device)
        return a == b;
    return (a->device->source == SOURCE_HOST && b->device->source == SOURCE_HOST) ||
           same_text(a->device->shared_memory, b->device->shared_memory);
}

static uint64_t set_aside_before(const struct ledger *ledger, const struct pool *pool,
                                 uint64_t arrival)
{
    return pool->pass == ledger->queue.pass && pool->first_waiter < arrival ? pool->set_aside : 0;
}

/* What is free in that memory, less what each device on it has promised and not yet seen used. */
static void look_at_shared_memory(struct room *room, const struct ledger *ledger,
                                  struct taker taker)
{
    const struct device *device = room->books->device;

    room->shared = device->source == SOURCE_HOST
                       ? ledger->host_available.value
                       : sub_capped(room->books->measurement.free, device->size - room->whole);
    room->slack = 0;
    EACH (other, ledger->table->devices) {
        const struct sums *sums = &other->books->pool.sums;

        if (!books_share_memory(room->books, other->books))
            continue;
        room->shared = sub_capped(room->shared, held(sums) - sums->measured);
        room->slack += sums->slack;
        if (other != device)
            room->set_aside_elsewhere +=
                set_aside_before(ledger, &other->books->pool, taker.arrival);
    }
}

static maybe_u64 taken_on_device(const struct ledger *ledger, const struct books *books,
                                 struct taker taker)
{
    const struct device *device = books->device;
    maybe_u64 other_use = books_other_use(books);
    /* Where nothing is promised, a source that fails need not stop the jobs that are running. */
    bool needs_measuring =
        device_is_sampled(device) && (!taker.borrows || books->pool.sums.reserved > 0);

    if (device->source == SOURCE_HOST ? !ledger->host_available.known
                                      : needs_measuring && !other_use.known)
        return UNKNOWN;
    return known(books->verifying ? WIRE_INT_MAX : held(&books->pool.sums) + other_use.value);
}

static void look_at_device(struct room *room, const struct ledger *ledger, struct taker taker)
{
    struct books *books = room->books;
    const struct device *device = books->device;
    const struct user_total *total = nullptr;

    room->pool = &books->pool;
    room->whole = device->heap_size;
    room->taken = taken_on_device(ledger, books, taker);
    room->slack = books->pool.sums.slack;
    if (device->source == SOURCE_HOST || (device->shared_memory && books_other_use(books).known))
        look_at_shared_memory(room, ledger, taker);
    if (!taker.owner)
        return;
    room->cap = policy_for(device, taker.owner).cap;
    HASH_FIND(hh, books->users, &taker.owner->uid, sizeof(taker.owner->uid), total);
    if (total)
        room->by_owner = total->sums;
}

static void look_at_parent(struct room *room, struct account *parent)
{
    uint64_t use = account_own_use(parent);

    room->pool = &parent->inner;
    room->whole = parent->reserved;
    room->taken = known(use + held(&parent->inner.sums));
    room->slack = account_own_claim(parent) - use + parent->inner.sums.slack;
}

struct room room_of(const struct ledger *ledger, struct books *books, struct taker taker)
{
    struct account *parent = account_find(taker.parent, books);
    struct room room = {.books = books, .taken = known(0), .shared = UINT64_MAX};

    if (!books->device || (taker.parent && account_state(taker.parent, parent) != ACCOUNT_RESERVED))
        return room;
    if (taker.parent)
        look_at_parent(&room, parent);
    else
        look_at_device(&room, ledger, taker);
    room.set_aside = set_aside_before(ledger, room.pool, taker.arrival);
    return room;
}

static uint64_t free_after_release(const struct room *room, uint64_t here, uint64_t elsewhere)
{
    uint64_t on_device = sub_capped(room->whole + here, value_or(room->taken, UINT64_MAX));
    uint64_t shared =
        sub_capped(add_capped(room->shared, here + elsewhere), room->set_aside_elsewhere);

    return sub_capped(min_u64(on_device, shared), room->set_aside);
}

uint64_t room_free(const struct room *room)
{
    return free_after_release(room, 0, 0);
}

uint64_t room_without_later(const struct ledger *ledger, const struct room *room, uint64_t arrival)
{
    uint64_t elsewhere = 0;

    if (!room->pool)
        return 0;
    for (size_t i = 0; room->shared != UINT64_MAX && i < ledger->table->devices.count; i++) {
        struct books *other = ledger->table->devices.items[i].books;

        if (other != room->books && books_share_memory(room->books, other))
            elsewhere += pool_held_after(&other->pool, arrival);
    }

    uint64_t here = pool_held_after(room->pool, arrival);
    /* A touched buffer that is taken for untouched gives back both its memory and its room. */
    if (room->books->device->source == SOURCE_HOST)
        elsewhere += min_u64(ledger->maybe_touched, here + elsewhere);
    return free_after_release(room, here, elsewhere);
}

uint64_t room_under_cap(const struct room *room)
{
    return sub_capped(value_or(room->cap, UINT64_MAX), held(&room->by_owner));
}

uint64_t room_left(const struct room *room)
{
    return min_u64(room_free(room), room_under_cap(room));
}

uint64_t room_at_hand(const struct room *room)
{
    return min_u64(sub_capped(room_free(room), room->slack),
                   sub_capped(room_under_cap(room), room->by_owner.slack));
}

bool user_may_take(const struct ledger *ledger, const struct user *user,
                   const struct device *device)
{
    return quota_is_admin(ledger->quota, user->uid) || ledger->io->may_open(device, user);
}

bool user_may_reserve(const struct ledger *ledger, const struct user *user)
{
    return !ledger->config->admins_reserve || quota_is_admin(ledger->quota, user->uid);
}

static struct job_limit pooled_limit(const struct ledger *ledger, struct taker taker,
                                     const struct device *device, uint64_t charged)
{
    struct room room = room_of(ledger, device->books, taker);
    uint64_t by_policy = min_u64(device->heap_size, value_or(room.cap, UINT64_MAX));
    uint64_t size = charged + room_left(&room);

    if (ledger->config->admins_reserve && !device_is_cpu(device))
        return (struct job_limit){ACCOUNT_POOLED, 0, LIMIT_ADMINS_ONLY};
    if (!user_may_take(ledger, taker.owner, device))
        return (struct job_limit){ACCOUNT_POOLED, 0, LIMIT_NO_ACCESS};
    if (size >= by_policy)
        return (struct job_limit){ACCOUNT_POOLED, by_policy, LIMIT_POLICY};
    return (struct job_limit){ACCOUNT_POOLED, size,
                              !room.taken.known                          ? LIMIT_UNMEASURED
                              : room_under_cap(&room) < room_free(&room) ? LIMIT_USER_CAP
                                                                         : LIMIT_POOL};
}

struct job_limit job_limit(const struct ledger *ledger, const struct job *job,
                           const struct user *user, const struct device *device)
{
    const struct account *account = account_find(job, device->books);
    enum account_state state = account_state(job, account);
    struct taker taker = {job ? &job->owner : user, job ? job->serial : ARRIVING_NOW, nullptr,
                          true};

    if (state == ACCOUNT_POOLED)
        return pooled_limit(
            ledger, taker, device,
            account
                ? max_u64(account->charged, sub_capped(account->measured, account_carried(account)))
                : 0);
    return state == ACCOUNT_RESERVED ? (struct job_limit){state, account->limit, account->bound}
                                     : (struct job_limit){state, 0, LIMIT_RESERVATION};
}

static maybe_u64 available_to(const struct ledger *ledger, struct books *books, struct taker taker)
{
    struct room room = room_of(ledger, books, taker);

    return room.taken.known ? known(room_left(&room)) : UNKNOWN;
}

struct capacity capacity_of(const struct ledger *ledger, const struct device *device,
                            const struct user *user, const struct reservation *scope)
{
    struct books *books = device->books;
    const struct measurement *last = &books->measurement;
    bool allowed = (scope || user_may_reserve(ledger, user)) && user_may_take(ledger, user, device);
    struct taker caller = {user, ARRIVING_NOW, scope ? scope->job : nullptr, false};
    struct capacity capacity = {
        .device = device->id,
        .heap_size = device->heap_size,
        .reserved = held(&books->pool.sums),
        .other_use = books_other_use(books),
        .available = allowed ? available_to(ledger, books, caller) : known(0),
        .machine_available = available_to(ledger, books, (struct taker){.arrival = ARRIVING_NOW}),
        .source =
            device_is_sampled(device) && last->source ? last->source : source_name(device->source),
    };

    if (device->source != SOURCE_LEDGER && capacity.machine_available.known)
        capacity.age_ms = known(sub_capped(ledger->now_ms, last->taken_ms));
    return capacity;
}
