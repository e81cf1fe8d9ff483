#include "client/enforce/budget/accounts.h"

#include "client/lib/devices.h"
#include "client/lib/environment.h"

#define MOST_HEADROOM (256 * MIB)
#define HEAPS_PER_HEADROOM 16

struct account *accounts_next(struct accounts *accounts, const struct budget_accounts *set,
                              const struct account *after)
{
    for (size_t i = after ? (size_t)(after - accounts->list) + 1 : 0; i < accounts->n_accounts; i++)
        if (set->bits[i / 64] >> i % 64 & 1)
            return &accounts->list[i];
    return NULL;
}

bool card_post(struct accounts *accounts, struct card *card, const struct usage *wanted,
               uint64_t limit)
{
    struct row *row = &accounts->job.row;
    uint64_t total = usage_total(wanted);

    if (card->slot.known) {
        if (total > card->posted && !row_take(row, card->slot.value, total - card->posted, limit))
            return false;
        if (total < card->posted)
            row_return(row, card->slot.value, card->posted - total);
        card->posted = total;
    }
    card->usage = *wanted;
    return true;
}

void card_update(struct accounts *accounts, struct card *card)
{
    card_post(accounts, card, &card->usage, UINT64_MAX);
}

static void bind_account(struct accounts *accounts, struct account *account)
{
    struct card *card = account->card;

    account->bounds = NULL;
    EACH (bounds, accounts->job.terms.bounds) {
        if (same_text(bounds->device, card->device->id) &&
            same_text(bounds->platform, account->platform) && environment_shows(bounds->device)) {
            account->bounds = bounds;
            card->slot = known(bounds->slot);
            account->restless = bounds->measured && same_text(bounds->platform, PLATFORM_CUDA);
            card->measured = bounds->measured;
            card->usage.estimate = max_u64(card->usage.estimate, bounds->overhead);
        }
    }
    card_update(accounts, card);
}

static void unplace_cards(struct accounts *accounts)
{
    for (struct card *card = accounts->cards; card < accounts->cards + accounts->n_cards; card++) {
        card->slot = UNKNOWN;
        card->posted = 0;
        card->measured = false;
    }
}

void accounts_rebind(struct accounts *accounts)
{
    /* In another tally, the process's charges are posted afresh. */
    if (accounts->n_rows != accounts->job.n_rows)
        unplace_cards(accounts);
    accounts->n_rows = accounts->job.n_rows;
    for (unsigned i = BUDGET_STRANGER + 1; i < accounts->n_accounts; i++)
        bind_account(accounts, &accounts->list[i]);
}

void accounts_renew(struct accounts *accounts)
{
    if (job_renew(&accounts->job))
        accounts_rebind(accounts);
}

void accounts_disown(struct accounts *accounts)
{
    job_leave(&accounts->job);
    unplace_cards(accounts);
    for (unsigned i = 0; i < accounts->n_cards; i++)
        accounts->cards[i].usage = (struct usage){0};
    accounts_rebind(accounts);
}

static struct card *card_of(struct accounts *accounts, const struct device_info *device)
{
    for (unsigned i = 0; i < accounts->n_cards; i++)
        if (same_text(accounts->cards[i].device->id, device->id))
            return &accounts->cards[i];
    accounts->cards[accounts->n_cards].device = device;
    return &accounts->cards[accounts->n_cards++];
}

static unsigned account_of(struct accounts *accounts, const struct device_info *device,
                           const char *platform)
{
    for (unsigned i = BUDGET_STRANGER + 1; i < accounts->n_accounts; i++)
        if (same_text(accounts->list[i].card->device->id, device->id) &&
            same_text(accounts->list[i].platform, platform))
            return i;
    if (accounts->n_accounts == BUDGET_ACCOUNTS)
        return BUDGET_STRANGER;

    struct account *account = &accounts->list[accounts->n_accounts];

    *account = (struct account){.card = card_of(accounts, device), .platform = platform};
    bind_account(accounts, account);
    return accounts->n_accounts++;
}

unsigned accounts_find(struct accounts *accounts, const char *name, const char *platform)
{
    const struct devices_reply *table = job_devices(&accounts->job);
    const struct device_info *device = table ? devices_find(table, name) : NULL;
    const struct driver *driver = device ? device_driver(device, platform) : NULL;

    return driver ? account_of(accounts, device, driver->platform) : BUDGET_STRANGER;
}

const struct limit_slot *account_slot(const struct accounts *accounts,
                                      const struct account *account)
{
    return &accounts->job.limits->slots[account->bounds->slot];
}

uint64_t account_heap(const struct accounts *accounts, const struct account *account)
{
    if (!account->bounds)
        return 0;
    return min_u64(account_slot(accounts, account)->heap_size, account->bounds->heap_size);
}

static uint64_t headroom(const struct account *account, uint64_t heap)
{
    return account->restless ? min_u64(MOST_HEADROOM, heap / HEAPS_PER_HEADROOM) : 0;
}

uint64_t account_ceiling(const struct accounts *accounts, const struct account *account)
{
    uint64_t heap = account_heap(accounts, account);

    return heap - headroom(account, heap);
}

static uint64_t driver_most(const struct bounds *bounds, enum budget_shape shape)
{
    if (shape == BUDGET_SVM)
        return value_or(bounds->max_svm_alloc_size, bounds->max_alloc_size);
    return shape == BUDGET_BUFFER ? bounds->max_alloc_size : UINT64_MAX;
}

uint64_t account_most(const struct accounts *accounts, const struct account *account,
                      enum budget_shape shape)
{
    if (!account->bounds)
        return 0;

    uint64_t heap = account_heap(accounts, account);
    /* CUDA states no largest buffer, but all that it calls free must fit in one. */
    uint64_t expected = account->restless ? 0 : account->bounds->overhead;
    uint64_t overhead = max_u64(expected, account->card->usage.fixed);

    return largest_buffer(heap, account_slot(accounts, account)->alloc_share,
                          overhead + headroom(account, heap), driver_most(account->bounds, shape));
}

bool account_limits(const struct accounts *accounts, const struct account *account,
                    struct budget_limits *limits)
{
    *limits = (struct budget_limits){
        .heap_size = account_heap(accounts, account),
        .max_alloc_size = account_most(accounts, account, BUDGET_BUFFER),
        .max_svm_alloc_size = account_most(accounts, account, BUDGET_SVM),
        .charge_use_host_ptr = !account->bounds || account->bounds->charge_use_host_ptr,
        .charge_alloc_host_ptr = !account->bounds || account->bounds->charge_alloc_host_ptr,
    };
    return account->bounds;
}

uint64_t account_job_total(struct accounts *accounts, const struct account *account)
{
    if (!account->bounds)
        return 0;
    row_reap(&accounts->job.row, account->bounds->slot);
    return row_total(&accounts->job.row, account->bounds->slot);
}
