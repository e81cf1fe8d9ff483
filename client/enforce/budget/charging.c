#include "client/enforce/budget/charging.h"

static maybe_u64 use_of(const struct use_reply *reply, const struct card *card)
{
    EACH (use, reply->use)
        if (card->measured && same_text(use->device, card->device->id))
            return use->used;
    return UNKNOWN;
}

static void ask_use(struct accounts *accounts, struct use_reply *reply, struct raw_reply *raw)
{
    *reply = (struct use_reply){0};
    *raw = (struct raw_reply){0};
    for (unsigned i = 0; i < accounts->n_cards; i++) {
        if (accounts->cards[i].measured) {
            job_measure(&accounts->job, reply, raw);
            return;
        }
    }
}

static void measure_cards(struct accounts *accounts, bool after_load, bool context_ended)
{
    struct use_reply reply;
    struct raw_reply raw;

    ask_use(accounts, &reply, &raw);
    for (struct card *card = accounts->cards; card < accounts->cards + accounts->n_cards; card++) {
        maybe_u64 used = use_of(&reply, card);

        /* NVML stops listing a process when its last context ends. */
        if (context_ended && card->usage.measured.known && !used.known)
            used = known(0);
        usage_measure(&card->usage, used, after_load);
        card_update(accounts, card);
    }
    raw_reply_free(&raw);
}

void charging_measure(struct accounts *accounts, bool after_load)
{
    measure_cards(accounts, after_load, false);
}

void charging_context_ended(struct accounts *accounts)
{
    measure_cards(accounts, false, true);
}

const struct account *charging_too_large(struct accounts *accounts,
                                         const struct budget_charge *charge)
{
    const struct account *exceeded = NULL;

    if (charge->shape == BUDGET_BULK)
        return NULL;
    EACH_ACCOUNT (account, accounts, &charge->accounts) {
        uint64_t most = account_most(accounts, account, charge->shape);

        /* Where the job may have nothing at all, size is not the reason. */
        if (most > 0 && charge->size > most)
            exceeded = account;
        else if (charge->shape != BUDGET_SVM)
            return NULL;
    }
    return exceeded;
}

/*
 * A driver may take more than it is asked for. So all growth since the last measurement may count
 * double, and a `wary` attempt leaves room for that: it fails each time the room halves.
 */
static uint64_t uncertainty(const struct accounts *accounts, const struct account *account)
{
    const struct usage *usage = &account->card->usage;

    if (!account->restless)
        return account->card->measured ? usage->grown : 0;
    /* Small blocks keep whole pages from being freed with their neighbours. */
    return job_measurement_is_old(&accounts->job) ? UINT64_MAX
                                                  : add_capped(usage->grown, usage->freed);
}

static bool take_one(struct accounts *accounts, const struct account *account,
                     const struct budget_charge *charge, bool wary)
{
    if (!account->bounds)
        return false;

    struct usage wanted = account->card->usage;
    uint64_t margin = wary ? uncertainty(accounts, account) : 0;

    usage_add(&wanted, charge);
    return card_post(accounts, account->card, &wanted,
                     sub_capped(account_ceiling(accounts, account), margin));
}

static void refund_one(struct accounts *accounts, struct card *card,
                       const struct budget_charge *charge)
{
    usage_remove(&card->usage, charge);
    card_update(accounts, card);
}

static const struct account *take_all(struct accounts *accounts, const struct budget_charge *charge,
                                      bool wary)
{
    EACH_ACCOUNT (account, accounts, &charge->accounts) {
        if (take_one(accounts, account, charge, wary))
            continue;
        EACH_ACCOUNT (earlier, accounts, &charge->accounts)
            if (earlier < account)
                refund_one(accounts, earlier->card, charge);
        return account;
    }
    return NULL;
}

static void reconcile(struct accounts *accounts, const struct budget_accounts *set)
{
    job_check_descriptor(&accounts->job);
    accounts_renew(accounts);
    EACH_ACCOUNT (account, accounts, set)
        if (account->bounds)
            row_reap(&accounts->job.row, account->bounds->slot);
    charging_measure(accounts, false);
}

const struct account *charging_take(struct accounts *accounts, const struct budget_charge *charge)
{
    if (!take_all(accounts, charge, true))
        return NULL;
    reconcile(accounts, &charge->accounts);
    return take_all(accounts, charge, false);
}

void charging_force(struct accounts *accounts, const struct budget_charge *charge)
{
    EACH_ACCOUNT (account, accounts, &charge->accounts) {
        if (account->card) {
            usage_add(&account->card->usage, charge);
            card_update(accounts, account->card);
        }
    }
}

void charging_refund(struct accounts *accounts, const struct budget_charge *charge)
{
    EACH_ACCOUNT (account, accounts, &charge->accounts)
        if (account->card)
            refund_one(accounts, account->card, charge);
}

void charging_set_live(struct accounts *accounts, const struct budget_charge *charge, bool live)
{
    EACH_ACCOUNT (account, accounts, &charge->accounts)
        if (account->card)
            usage_set_live(&account->card->usage, charge, live);
}

static bool open_one(struct accounts *accounts, const struct account *account)
{
    struct usage wanted = account->card->usage;

    wanted.opening++;
    return account->bounds &&
           card_post(accounts, account->card, &wanted, account_heap(accounts, account));
}

/* A stranger may have a context, so that the program goes on to be refused memory, with a reason.
 */
static const struct account *open_all(struct accounts *accounts, const struct budget_accounts *set)
{
    EACH_ACCOUNT (account, accounts, set) {
        if (!account->card || open_one(accounts, account))
            continue;
        EACH_ACCOUNT (earlier, accounts, set) {
            if (earlier->card && earlier < account) {
                earlier->card->usage.opening--;
                card_update(accounts, earlier->card);
            }
        }
        return account;
    }
    return NULL;
}

const struct account *charging_begin_context(struct accounts *accounts,
                                             const struct budget_accounts *set)
{
    bool lazy = false;

    /* Beside lazy memory, a context's size shows only as the difference of two measurements. */
    EACH_ACCOUNT (account, accounts, set)
        lazy = lazy || (account->card && account->card->usage.lazy);
    if (!lazy && !open_all(accounts, set))
        return NULL;
    reconcile(accounts, set);
    return open_all(accounts, set);
}

static bool is_over(struct accounts *accounts, const struct account *account)
{
    return account_job_total(accounts, account) > account_heap(accounts, account);
}

const struct account *charging_end_context(struct accounts *accounts,
                                           const struct budget_accounts *set)
{
    const struct account *overrun = NULL;
    struct use_reply reply;
    struct raw_reply raw;

    ask_use(accounts, &reply, &raw);
    EACH_ACCOUNT (account, accounts, set) {
        struct card *card = account->card;

        if (!card)
            continue;

        uint64_t before = card->usage.fixed;

        usage_end_context(&card->usage, use_of(&reply, card));
        card_update(accounts, card);
        if (card->usage.fixed > before && is_over(accounts, account))
            overrun = account;
    }
    raw_reply_free(&raw);
    return overrun;
}

uint64_t charging_room(struct accounts *accounts, const struct account *account)
{
    return sub_capped(account_ceiling(accounts, account), account_job_total(accounts, account));
}

bool charging_within_limits(struct accounts *accounts)
{
    for (unsigned i = 0; i < accounts->n_accounts; i++)
        if (is_over(accounts, &accounts->list[i]))
            return false;
    return true;
}
