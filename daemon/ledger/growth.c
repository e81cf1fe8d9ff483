#include "daemon/ledger/growth.h"

#include "daemon/ledger/queue.h"
#include "daemon/ledger/reservation.h"
#include "daemon/ledger/snapshot.h"
#include "proto/units.h"

#define STEP_MOST GIB

#define JOBS_ALWAYS_READ 8

/* Steps leave most of the pool alone, or each job would soon need the others' slack. */
#define STEPS_PER_JOB 4

bool reservation_would_grow(const struct reservation *reservation, uint64_t size)
{
    EACH_LINKED (grant, reservation->grants, reservation_next)
        if (size > grant->size)
            return true;
    return false;
}

static bool may_grow(struct reservation *reservation, uint64_t size, const struct user *caller,
                     struct fault *fault)
{
    struct job *job = reservation->job;
    struct books *growing[JOB_SLOTS];
    struct demand demand = {.taker = {&job->owner, ARRIVING_NOW, job->parent, false},
                            .size = size,
                            .devices.items = growing,
                            .growing = reservation};
    bool allowed = job->parent || user_may_reserve(job->ledger, caller);

    EACH_LINKED (grant, reservation->grants, reservation_next) {
        struct books *books = grant->account->books;

        if (size > grant->size) {
            growing[demand.devices.count++] = books;
            allowed =
                allowed && (!books->device || user_may_take(job->ledger, caller, books->device));
        }
    }
    if (demand.devices.count == 0)
        return true;
    return allowed ? queue_admit(job->ledger, &demand, fault)
                   : fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
}

static bool holds_its_children(const struct reservation *reservation, uint64_t size,
                               struct fault *fault)
{
    EACH_LINKED (grant, reservation->grants, reservation_next)
        if (grant->account->inner.sums.reserved > size)
            return fail(fault, FAULT_CONFLICT,
                        "reservations inside this one hold %s on %s; release them first",
                        format_size(grant->account->inner.sums.reserved).text,
                        grant->account->books->id);
    return true;
}

bool reservation_resize(struct reservation *reservation, uint64_t size, const struct user *caller,
                        struct fault *fault)
{
    uint64_t before[JOB_SLOTS] = {};
    size_t count = 0;

    /* In this order, since a waiter inside it may be granted first. */
    if (!may_grow(reservation, size, caller, fault) ||
        !holds_its_children(reservation, size, fault))
        return false;
    EACH_LINKED (grant, reservation->grants, reservation_next) {
        before[count++] = grant->size;
        grant_resize(grant, size);
    }
    if (reservation_store(reservation, fault))
        return true;
    count = 0;
    EACH_LINKED (grant, reservation->grants, reservation_next)
        grant_resize(grant, before[count++]);
    return false;
}

static void borrow(struct account *account, uint64_t total)
{
    uint64_t size = sub_capped(account_use_with(account, total), account_own_use(account));
    struct job *job = account->job;
    struct books *books = account->books;
    struct demand demand = {.taker = {&job->owner, job->serial, nullptr, true},
                            .size = size,
                            .devices = {&books, 1},
                            .borrower = account};
    struct fault ignored;

    if (!queue_admit(job->ledger, &demand, &ignored))
        return;
    /* It is about to charge that, and figures that are told meanwhile should show it. */
    account->borrowed = account->charged = total;
    account_update(account);

    struct room room = room_of(job->ledger, books, demand.taker);
    uint64_t step = room_at_hand(&room) / STEPS_PER_JOB / max_u64(HASH_COUNT(job->ledger->jobs), 1);
    account->borrowed += min_u64(step, STEP_MOST);
    account_update(account);
}

/* Any job may ask for figures at any time, so each further job lets them be 1 ms older. */
static void read_charges_if_old(const struct ledger *ledger, struct books *books)
{
    if (ledger->now_ms < books->read_ms + sub_capped(HASH_COUNT(ledger->jobs), JOBS_ALWAYS_READ))
        return;
    books->read_ms = ledger->now_ms;
    books_read_charges(books);
}

bool job_extend(struct job *job, const struct device *device, uint64_t size)
{
    struct ledger *ledger = job->ledger;
    struct account *account = account_open(job, device->books);
    struct job_limit limit = job_limit(ledger, job, nullptr, device);

    if (size == 0)
        read_charges_if_old(ledger, device->books);
    else if (limit.state != ACCOUNT_POOLED)
        books_read_charges(device->books);
    else if (limit.bound != LIMIT_ADMINS_ONLY && limit.bound != LIMIT_NO_ACCESS &&
             size > account->limit)
        borrow(account, size);
    accounts_publish(ledger);
    return size <= account->limit;
}
