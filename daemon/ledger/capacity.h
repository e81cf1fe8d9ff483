/* What can be had on a device. Every figure that a caller is told or granted comes from here. */
#pragma once

#include "daemon/ledger/account.h"
#include "proto/records.h"

/* Later than every waiter. */
#define ARRIVING_NOW UINT64_MAX

/* Who would get the memory. */
struct taker {
    const struct user *owner; /* nullptr leaves caps aside */
    uint64_t arrival;
    struct job *parent; /* it would come out of this job */
    bool borrows;       /* it would not be a reservation */
};

/* What one device offers one taker. Sizes leave jobs' slack aside, since that can be taken back. */
struct room {
    struct books *books;
    struct pool *pool; /* nullptr if the device is gone, or is no part of the parent */
    uint64_t whole;
    maybe_u64 taken;              /* unknown while the device's source does not answer */
    uint64_t shared;              /* what is left of memory that other devices draw on too */
    uint64_t set_aside;           /* for earlier waiters, */
    uint64_t set_aside_elsewhere; /* and for those on the other devices */
    uint64_t slack;
    maybe_u64 cap;
    struct sums by_owner;
};

struct room room_of(const struct ledger *ledger, struct books *books, struct taker taker);

/* What the taker can get: with caps aside; within its cap; and that with nothing taken back. */
uint64_t room_free(const struct room *room);
uint64_t room_left(const struct room *room);
uint64_t room_at_hand(const struct room *room);

uint64_t room_under_cap(const struct room *room);

/* What room_free() would be, once all who arrived after that time had left. */
uint64_t room_without_later(const struct ledger *ledger, const struct room *room, uint64_t arrival);

/* Whether two devices, or one and itself, draw on the same memory. */
bool books_share_memory(const struct books *a, const struct books *b);

/* Use that belongs to no job. Unknown if nothing measures it, or the source failed. */
maybe_u64 books_other_use(const struct books *books);

/* Nobody may tie up the memory of a device that they cannot open. An admin may place anything. */
bool user_may_take(const struct ledger *ledger, const struct user *user,
                   const struct device *device);

/* Whether the site lets the user make reservations that come out of no other. */
bool user_may_reserve(const struct ledger *ledger, const struct user *user);

struct job_limit {
    enum account_state state;
    uint64_t size; /* what it has charged, and all that it could get besides */
    enum limit_bound bound;
};

/* With no job, what a new one of that user's would get. */
struct job_limit job_limit(const struct ledger *ledger, const struct job *job,
                           const struct user *user, const struct device *device);

/* `scope` is the reservation that the user's next one would come out of, or nullptr. */
struct capacity capacity_of(const struct ledger *ledger, const struct device *device,
                            const struct user *user, const struct reservation *scope);
