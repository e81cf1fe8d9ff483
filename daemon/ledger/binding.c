#include "daemon/ledger/binding.h"

#include "daemon/ledger/admission.h"
#include "daemon/ledger/reservation.h"

void books_note_identity(struct books *books, const char *address, const char *named_by)
{
    free(books->address);
    free(books->named_by);
    books->address = xstrdup(address);
    books->named_by = xstrdup(named_by);
}

static const char *driver_that_names(const struct device *device)
{
    EACH (view, device->views)
        if (same_text(view->uuid, device->id))
            return view->seen->platform;
    return nullptr;
}

/* Only the driver that gave the old UUID can say that another card is in its slot. */
static bool is_another_card(const struct device *device, const struct books *books)
{
    EACH (view, device->views)
        if (view->uuid && same_text(view->seen->platform, books->named_by))
            return true;
    return device->partition;
}

static struct device *find_under_other_id(const struct table *table, const struct books *books)
{
    struct device *device = table_find(table, books->id);

    if (device || !books->address)
        return device;
    device = table_find(table, books->address);
    return device && !is_another_card(device, books) ? device : nullptr;
}

static bool is_alias(const struct device *device, const char *id)
{
    EACH (alias, device->aliases)
        if (same_text(*alias, id))
            return true;
    return false;
}

static void merge_account(struct account *from, struct books *books)
{
    bool is_new = !account_find(from->job, books);
    struct account *to = account_open(from->job, books);

    while (from->grants) {
        struct reservation *reservation = from->grants->reservation;
        uint64_t size = from->grants->size;

        grant_remove(from->grants);
        reservation_grant(reservation, books, size);
    }
    if (is_new && books_current(from->known_as) == books)
        to->known_as = from->known_as;
    to->borrowed += from->borrowed;
    to->limit += from->limit;
    to->most += from->most;
    to->charged += from->charged;
    to->carried += from->carried;
    EACH_LINKED (member, from->job->members, next)
        EACH_LINKED (carried, member->carried, next)
            carried->account = carried->account == from ? to : carried->account;
    account_update(to);
}

/* A nested job goes where its parent does. */
static struct books *books_due(const struct account *account)
{
    return account->parent ? books_due(account->parent) : books_current(account->known_as);
}

/* Their device may have turned out to be another, or not to be after all. */
static void move_accounts(struct books *books)
{
    struct account *last = books->accounts ? books->accounts->prev : nullptr;

    EACH_LINKED (account, books->accounts, next)
        if (books_due(account) != books)
            merge_account(account, books_due(account));
    for (struct account *account; (account = last);) {
        last = LIST_BEFORE(books->accounts, account, prev);
        if (books_due(account) != books)
            account_close(account);
    }
}

void ledger_bind(struct ledger *ledger, struct table *table, const struct config *config)
{
    ledger->table = table;
    ledger->config = config;
    ledger->n_tables++;
    ledger->n_changes++;
    EACH_LINKED (books, ledger->books, hh.next)
        books->device = nullptr;
    EACH (device, table->devices) {
        device->books = books_open(ledger, device->id);
        device->books->device = device;
        books_note_identity(device->books, device->partition ? nullptr : device->pci,
                            driver_that_names(device));
    }
    EACH_LINKED (books, ledger->books, hh.next) {
        struct device *device = books->device ? nullptr : find_under_other_id(table, books);

        if (device && !is_alias(device, books->id))
            *ARENA_APPEND(&table->arena, device->aliases) = books->id;
        if (device || books->device)
            books->successor = device ? device->books : nullptr;
    }
    EACH_LINKED (books, ledger->books, hh.next)
        move_accounts(books);
    /* A job that attached to half a table would not see all of its devices. */
    if (!table->complete)
        return;
    /* A smaller heap or a new cap holds for slack too. */
    EACH (device, table->devices)
        books_take_back_slack(device->books);
    EACH_LINKED (job, ledger->jobs, hh.next)
        job_changed(job, true);
}
