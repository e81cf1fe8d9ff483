#include "daemon/ledger/ledger.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "daemon/ledger/holders.h"

const char *const api_names[N_APIS] = {[API_OPENCL] = "opencl", [API_CUDA] = "cuda"};

struct account *ledger_account(struct ledger *ledger, const char *device)
{
    struct account *account;

    HASH_FIND_STR(ledger->accounts, device, account);
    if (!account) {
        account = xcalloc(1, sizeof(*account));
        account->id = xstrdup(device);
        HASH_ADD_KEYPTR(hh, ledger->accounts, account->id, strlen(device), account);
    }
    return account;
}

struct lease *ledger_find(const struct ledger *ledger, const char *id)
{
    struct lease *lease;

    HASH_FIND(by_id, ledger->leases, id, strlen(id), lease);
    return lease;
}

static char *make_key(uint64_t uid, const char *name, const char *token)
{
    if (!name && !token)
        return NULL;
    return xasprintf("%" PRIu64 "%c%s", uid, name ? '/' : '#', name ? name : token);
}

struct lease *ledger_find_own(const struct ledger *ledger, uint64_t uid, const char *name,
                              const char *token)
{
    struct lease *lease = NULL;
    char *key = make_key(uid, name, token);

    if (key)
        HASH_FIND(by_key, ledger->leases_by_key, key, strlen(key), lease);
    free(key);
    return lease;
}

struct grant *lease_share(const struct lease *lease, const struct account *account)
{
    struct grant *share;

    LL_SEARCH_SCALAR(lease->shares, share, account, account);
    return share;
}

size_t lease_depth(const struct lease *lease)
{
    return lease ? 1 + lease_depth(lease->parent) : 0;
}

static int compare_expiry(const void *left, const void *right)
{
    const struct lease *a = left;
    const struct lease *b = right;

    if (a->expires_ms.value != b->expires_ms.value)
        return a->expires_ms.value < b->expires_ms.value ? -1 : 1;
    return strcmp(a->id, b->id);
}

static void index_lease(struct ledger *ledger, struct lease *lease)
{
    HASH_ADD(by_id, ledger->leases, id, strlen(lease->id), lease);
    if (lease->key)
        HASH_ADD_KEYPTR(by_key, ledger->leases_by_key, lease->key, strlen(lease->key), lease);
    if (lease->expires_ms.known)
        must(tsearch(lease, &ledger->leases_by_expiry, compare_expiry));
    if (lease->parent) {
        DL_APPEND(lease->parent->children, lease);
        lease->parent->n_unnamed_children += !lease->name;
    }
    quota_charge(ledger->quota, lease->owner.uid, RESOURCE_RESERVATIONS, 1);
}

static void unindex_lease(struct ledger *ledger, struct lease *lease)
{
    HASH_DELETE(by_id, ledger->leases, lease);
    if (lease->key)
        HASH_DELETE(by_key, ledger->leases_by_key, lease);
    if (lease->expires_ms.known)
        tdelete(lease, &ledger->leases_by_expiry, compare_expiry);
    if (lease->parent) {
        DL_DELETE(lease->parent->children, lease);
        lease->parent->n_unnamed_children -= !lease->name;
    }
    quota_refund(ledger->quota, lease->owner.uid, RESOURCE_RESERVATIONS, 1);
}

/* An elastic job may use any card, so it has an empty share on each to be measured in. */
static void cover_every_device(struct ledger *ledger, struct lease *lease)
{
    for (struct account *account = ledger->accounts; account; account = account->hh.next)
        if (account->device && !lease_share(lease, account))
            lease_add_share(lease, account, 0);
}

struct lease *ledger_add(struct ledger *ledger, const struct lease_terms *terms)
{
    struct lease *lease = xcalloc(1, sizeof(*lease));

    snprintf(lease->id, sizeof(lease->id), "%s", terms->id);
    lease->serial = ++ledger->last_serial;
    lease->name = xstrdup(terms->name);
    lease->token = xstrdup(terms->token);
    lease->key = make_key(terms->owner.uid, terms->name, terms->token);
    lease->owner = user_copy(&terms->owner);
    lease->expires_ms = terms->expires_ms;
    lease->parent = terms->parent;
    lease->elastic = terms->elastic;
    index_lease(ledger, lease);
    if (lease->elastic)
        cover_every_device(ledger, lease);
    return lease;
}

void lease_add_share(struct lease *lease, struct account *account, uint64_t size)
{
    struct grant *share = xcalloc(1, sizeof(*share));

    share->size = size;
    share->parent = lease->parent ? lease_share(lease->parent, account) : NULL;
    share->endless = lease->name && !lease->expires_ms.known;
    account_enter(account, share, lease->owner.uid);
    LL_APPEND(lease->shares, share);
}

static void remove_lease(struct ledger *ledger, struct lease *lease)
{
    struct lease *child, *next_child;
    struct grant *share, *next_share;

    DL_FOREACH_SAFE (lease->children, child, next_child)
        remove_lease(ledger, child);
    if (ledger->on_lease_end)
        ledger->on_lease_end(ledger->context, lease);
    holders_leave_lease(ledger, lease);
    LL_FOREACH_SAFE(lease->shares, share, next_share)
    {
        account_leave(share);
        free(share);
    }
    unindex_lease(ledger, lease);
    free(lease->name);
    free(lease->token);
    free(lease->key);
    free(lease->owner.groups.items);
    free(lease);
}

void ledger_end(struct ledger *ledger, struct lease *lease)
{
    struct lease *parent = lease->parent;

    remove_lease(ledger, lease);
    if (parent)
        ledger_end_if_abandoned(ledger, parent);
}

void ledger_end_if_abandoned(struct ledger *ledger, struct lease *lease)
{
    if (!lease->name && !lease->holds && lease->n_unnamed_children == 0)
        ledger_end(ledger, lease);
}

/* A search that always goes left ends at the tree's first element. */
static int note_and_go_left(const void *place, const void *lease)
{
    **(const void **const *)place = lease;
    return -1;
}

static struct lease *first_to_expire(const struct ledger *ledger)
{
    void *first = NULL;
    void **place = &first;

    tfind(&place, &ledger->leases_by_expiry, note_and_go_left);
    return first;
}

maybe_u64 ledger_next_expiry(const struct ledger *ledger)
{
    const struct lease *lease = first_to_expire(ledger);

    return lease ? lease->expires_ms : UNKNOWN;
}

void ledger_expire(struct ledger *ledger, uint64_t now_ms)
{
    struct lease *lease;

    while ((lease = first_to_expire(ledger)) && lease->expires_ms.value <= now_ms)
        ledger_end(ledger, lease);
}

/* The card is known by a new id now, after a driver update or an admin's alias. */
static void move_shares(struct ledger *ledger, struct account *from, struct account *to)
{
    account_forget_use(from);
    for (struct lease *lease = ledger->leases; lease; lease = lease->by_id.next) {
        struct grant *share = lease_share(lease, from);

        if (share) {
            account_leave(share);
            account_enter(to, share, lease->owner.uid);
        }
    }
}

/* A card goes by its address while the driver that knows its UUID is slow, failing or removed. */
static const struct device *find_under_other_id(const struct table *table,
                                                const struct account *account)
{
    const struct device *device = table_find(table, account->id);

    if (device || !account->address)
        return device;
    device = table_find(table, account->address);
    return device && !device->uuid && !device->partition ? device : NULL;
}

void ledger_bind(struct ledger *ledger, struct table *table)
{
    for (struct account *account = ledger->accounts; account; account = account->hh.next)
        account->device = NULL;
    EACH (device, table->devices) {
        device->account = ledger_account(ledger, device->id);
        device->account->device = device;
        account_note_address(device->account, device->partition ? NULL : device->pci);
    }
    for (struct account *account = ledger->accounts; account; account = account->hh.next) {
        const struct device *device =
            account->device || !account->holdings ? NULL : find_under_other_id(table, account);

        if (device)
            move_shares(ledger, account, device->account);
    }
    for (struct lease *lease = ledger->leases; lease; lease = lease->by_id.next)
        if (lease->elastic)
            cover_every_device(ledger, lease);
}

void ledger_clear(struct ledger *ledger)
{
    struct account *account = ledger->accounts;

    ledger->on_lease_end = NULL;
    ledger->on_holder_end = NULL;
    while (ledger->leases)
        remove_lease(ledger, ledger->leases);
    HASH_CLEAR(hh, ledger->accounts);
    for (struct account *next; account; account = next) {
        next = account->hh.next;
        free(account->id);
        free(account->address);
        free(account);
    }
}
