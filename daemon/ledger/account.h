/* One job on one device: its limit, its use, and the claim that follows from the two. */
#pragma once

#include "daemon/ledger/ledger.h"

enum account_state {
    ACCOUNT_RESERVED,
    ACCOUNT_POOLED,
    ACCOUNT_CLOSED, /* the device is outside the job, or the job has ended */
};

/* Opens them if there are none under that id. */
struct books *books_open(struct ledger *ledger, const char *id);

static inline struct books *books_current(struct books *books)
{
    return books->successor ? books_current(books->successor) : books;
}

/* On a device in host memory, the sampler only tells which of the jobs' charges are touched. */
static inline bool books_need_sample(const struct books *books)
{
    const struct device *device = books->device;

    return device && (device_is_sampled(device) || (device->in_fdinfo && books->pool.sums.claimed));
}

/* Whether it draws on the pool where it has reserved nothing. */
static inline bool job_is_pooled(const struct job *job)
{
    return !job->shared && !job->parent;
}

/* nullptr if the job, which may be nullptr, has none there. */
struct account *account_find(const struct job *job, const struct books *books);

/* Opens one if there is none, in the job's parents too. */
struct account *account_open(struct job *job, struct books *books);

/* From now on, and after a restart too, its counters may show that much. */
void account_believe(struct account *account, uint64_t most);

/* It has no grants, and no account is nested in it. */
void account_close(struct account *account);

enum account_state account_state(const struct job *job, const struct account *account);

/* Each process may be taken to carry all that the job could hold, but not all of them at once. */
static inline uint64_t account_carried(const struct account *account)
{
    return min_u64(account->carried, account->most);
}

/* What the job's own processes would hold with those charges; do hold; and may come to, unasked. */
uint64_t account_use_with(const struct account *account, uint64_t charged);
uint64_t account_own_use(const struct account *account);
uint64_t account_own_claim(const struct account *account);

/* Brings every sum in line with the account's figures. */
void account_update(struct account *account);

/* With a size of 0, the grant leaves its account. */
void grant_resize(struct grant *grant, uint64_t size);

/* Has ledger_settle() look at the job. With `outdated`, its processes must attach again. */
void job_changed(struct job *job, bool outdated);
