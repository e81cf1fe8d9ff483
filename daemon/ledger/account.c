#include "daemon/ledger/account.h"

#include "daemon/ledger/pool.h"

struct books *books_open(struct ledger *ledger, const char *id)
{
    struct books *books;

    HASH_FIND_STR(ledger->books, id, books);
    if (!books) {
        books = xcalloc(1, sizeof(*books));
        books->id = xstrdup(id);
        HASH_ADD_KEYPTR(hh, ledger->books, books->id, strlen(id), books);
    }
    return books;
}

struct account *account_find(const struct job *job, const struct books *books)
{
    EACH_LINKED (account, job ? job->accounts : nullptr, job_next)
        if (account->books == books)
            return account;
    return nullptr;
}

static struct user_total *join_total(struct books *books, uint64_t uid)
{
    struct user_total *total;

    HASH_FIND(hh, books->users, &uid, sizeof(uid), total);
    if (!total) {
        total = xcalloc(1, sizeof(*total));
        total->uid = uid;
        HASH_ADD(hh, books->users, uid, sizeof(uid), total);
    }
    total->n_accounts++;
    return total;
}

struct account *account_open(struct job *job, struct books *books)
{
    struct account *account = account_find(job, books);

    if (account)
        return account;
    account = xcalloc(1, sizeof(*account));
    *account = (struct account){
        .job = job,
        .books = books,
        .known_as = books,
        .parent = job->parent ? account_open(job->parent, books) : nullptr,
        .user = job->parent ? nullptr : join_total(books, job->owner.uid),
    };
    LL_PREPEND2(job->accounts, account, job_next);
    DL_APPEND(books->accounts, account);
    return account;
}

static struct pool *pool_of(const struct account *account)
{
    return account->parent ? &account->parent->inner : &account->books->pool;
}

enum account_state account_state(const struct job *job, const struct account *account)
{
    if (account && account->reserved > 0)
        return ACCOUNT_RESERVED;
    return !job || job_is_pooled(job) ? ACCOUNT_POOLED : ACCOUNT_CLOSED;
}

/* Charges and measurements are of the same memory, so the larger counts. */
uint64_t account_use_with(const struct account *account, uint64_t charged)
{
    return max_u64(charged + account_carried(account), account->measured) + account->uncharged;
}

uint64_t account_own_use(const struct account *account)
{
    return account_use_with(account, account->charged);
}

uint64_t account_own_claim(const struct account *account)
{
    return account_use_with(account, max_u64(account->charged, account->limit));
}

static struct sums sums_of(const struct account *account)
{
    const struct sums *inner = &account->inner.sums;
    const struct device *device = account->books->device;
    bool is_measured = account->measured > 0 && device && device_is_sampled(device);
    uint64_t shown = is_measured ? account->measured : account->charged + account_carried(account);
    uint64_t use = account_own_use(account);
    uint64_t claim = max_u64(account->reserved, account_own_claim(account) + inner->claimed);

    return (struct sums){
        .reserved = account->reserved,
        .claimed = claim,
        .slack = claim - max_u64(account->reserved, use + inner->claimed - inner->slack),
        .used = shown + account->uncharged + inner->used,
        .measured = account->measured + account->uncharged + inner->measured,
    };
}

/* A fall wraps round, and so does adding it. */
static void replace_part(struct sums *sums, const struct sums *before, const struct sums *after)
{
    sums->reserved += after->reserved - before->reserved;
    sums->claimed += after->claimed - before->claimed;
    sums->slack += after->slack - before->slack;
    sums->used += after->used - before->used;
    sums->measured += after->measured - before->measured;
}

/* Use fills the grants in order, and the first takes any overrun. */
static void spread_use(struct account *account)
{
    uint64_t left = account->sums.used;

    EACH_LINKED (grant, account->grants, next) {
        if (left == 0 && grant->used == 0)
            break;
        grant->used = min_u64(left, grant->size);
        left -= grant->used;
    }
    if (account->grants)
        account->grants->used += left;
}

void job_changed(struct job *job, bool outdated)
{
    job->outdated |= outdated;
    LIST_SET(job->ledger->changed_jobs, job, changed, true);
}

void account_update(struct account *account)
{
    struct ledger *ledger = account->job->ledger;
    struct sums before = account->sums, after = sums_of(account);
    uint64_t may_hold = account->job->has_old_process ? account->most : account->charged;
    bool unsettled = account->borrowed > 0 || account->carried > 0 || may_hold > account->limit;

    account->sums = after;
    replace_part(&pool_of(account)->sums, &before, &after);
    account->excess.arrival = account->job->serial;
    pool_hold(pool_of(account), &account->excess, after.claimed - after.slack - after.reserved);
    spread_use(account);
    LIST_SET(account->books->unsettled, account, unsettled, unsettled);
    LIST_SET(ledger->changed_accounts, account, changed, true);
    ledger->n_changes += before.claimed - before.slack != after.claimed - after.slack;
    if (before.claimed > 0 && after.claimed == 0)
        job_changed(account->job, false);
    if (account->parent)
        account_update(account->parent);
    else
        replace_part(&account->user->sums, &before, &after);
}

void account_believe(struct account *account, uint64_t most)
{
    if (most <= account->most)
        return;
    account->most = most;
    account->job->needs_store = true;
    job_changed(account->job, false);
}

void account_close(struct account *account)
{
    struct books *books = account->books;

    account->limit = account->borrowed = account->charged = account->carried = 0;
    account->measured = account->uncharged = account->most = 0;
    account_update(account);
    LIST_SET(account->job->ledger->changed_accounts, account, changed, false);
    if (account->user && --account->user->n_accounts == 0) {
        HASH_DEL(books->users, account->user);
        free(account->user);
    }
    LL_DELETE2(account->job->accounts, account, job_next);
    DL_DELETE(books->accounts, account);
    free(account);
}

void grant_resize(struct grant *grant, uint64_t size)
{
    struct account *account = grant->account;
    const struct reservation *reservation = grant->reservation;
    bool endless = reservation->name && !reservation->expires_ms.known;
    bool was_reserved = account->reserved > 0;

    if (grant->size == 0)
        DL_APPEND(account->grants, grant);
    if (size == 0) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
        DL_DELETE(account->grants, grant);
    account->reserved += size - grant->size;
    account->borrowed = 0;
    grant->size = size;
    grant->used = 0;
    grant->holding.arrival = reservation->serial;
    pool_hold(pool_of(account), &grant->holding, endless ? 0 : size);
    account_update(account);
    job_changed(account->job, was_reserved != (account->reserved > 0));
}
