/* What this process holds on each device, kept in step with the job's tally. Calls take turns. */
#pragma once

#include "client/enforce/budget/job.h"
#include "client/enforce/budget/usage.h"

/* One device, however many drivers reach it. */
struct card {
    const struct device_info *device;
    struct usage usage;
    maybe_u64 slot;  /* unknown if the tally has no column for it */
    uint64_t posted; /* what the tally shows for this process */
    bool measured;
};

struct account {
    struct card *card; /* NULL for BUDGET_STRANGER */
    const char *platform;
    const struct bounds *bounds; /* NULL outside the job */
    /*
     * CUDA's driver takes memory at kernel launches, where nothing can refuse it. Such an account
     * leaves headroom, and is measured by the clock as well.
     */
    bool restless;
};

/* Begins as {.n_accounts = 1}, which is the stranger. */
struct accounts {
    struct job job;
    uint64_t n_rows;
    struct account list[BUDGET_ACCOUNTS];
    struct card cards[BUDGET_ACCOUNTS];
    unsigned n_accounts;
    unsigned n_cards;
};

/* Declares `item` and points it at each member of a struct budget_accounts in turn. */
#define EACH_ACCOUNT(item, accounts, set) \
    for (struct account * (item) = NULL; ((item) = accounts_next(accounts, set, item));)

struct account *accounts_next(struct accounts *accounts, const struct budget_accounts *set,
                              const struct account *after);

unsigned accounts_find(struct accounts *accounts, const char *name, const char *platform);

/* Follows the job's terms, after any attempt to join. */
void accounts_rebind(struct accounts *accounts);

/* Joins again and follows the new terms, if the old ones are out of date. */
void accounts_renew(struct accounts *accounts);

/* For a forked child, whose parent keeps the charges. */
void accounts_disown(struct accounts *accounts);

/* False, with all sizes 0, outside the job. */
bool account_limits(const struct accounts *accounts, const struct account *account,
                    struct budget_limits *limits);

/* These give 0 outside the job. The ceiling is the heap less any headroom. */
uint64_t account_ceiling(const struct accounts *accounts, const struct account *account);
uint64_t account_heap(const struct accounts *accounts, const struct account *account);
uint64_t account_most(const struct accounts *accounts, const struct account *account,
                      enum budget_shape shape);

/* Only for an account inside the job. */
const struct limit_slot *account_slot(const struct accounts *accounts,
                                      const struct account *account);

/* What the whole job has charged there, once its dead are refunded. */
uint64_t account_job_total(struct accounts *accounts, const struct account *account);

/* Makes `wanted` the card's holding, if the job then stays within `limit`. */
bool card_post(struct accounts *accounts, struct card *card, const struct usage *wanted,
               uint64_t limit);

/* Posts a change to the card's holding that cannot be refused. */
void card_update(struct accounts *accounts, struct card *card);
