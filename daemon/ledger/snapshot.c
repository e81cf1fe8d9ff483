#include "daemon/ledger/snapshot.h"

#include "daemon/ledger/description.h"
#include "proto/job_limits.h"
#include "proto/text.h"

#define THIS struct stored_grant
static CODEC_TYPE(stored_grant_type, FIELD(device), FIELD(size), OPTIONAL(address));
#undef THIS

#define THIS struct stored_hold
static CODEC_TYPE(stored_hold_type, FIELD(pid), FIELD(started), FIELD(uid), FIELD(joined),
                  FIELD(maker));
#undef THIS

#define THIS struct snapshot
CODEC_TYPE(snapshot_type, FIELD(format), FIELD(boot), FIELD(id), FIELD(serial), OPTIONAL(name),
           OPTIONAL(token), FIELD(uid), FIELD(groups), OPTIONAL(expires_ms), OPTIONAL(parent),
           FIELD(elastic), FIELD(enforced), RECORDS(grants, stored_grant_type),
           RECORDS(holds, stored_hold_type));
#undef THIS

struct snapshot snapshot_take(const struct lease *lease, const char *boot, struct arena *arena)
{
    struct snapshot snapshot = {
        .format = SNAPSHOT_FORMAT,
        .boot = boot,
        .id = lease->id,
        .serial = lease->serial,
        .name = lease->name,
        .token = lease->token,
        .uid = lease->owner.uid,
        .groups = lease->owner.groups,
        .expires_ms = lease->expires_ms,
        .parent = lease->parent ? lease->parent->id : NULL,
        .elastic = lease->elastic,
        .enforced = lease_enforced_apis(lease, arena),
    };

    for (const struct grant *share = lease->shares; share && !lease->elastic; share = share->next)
        *ARENA_APPEND(arena, snapshot.grants) =
            (struct stored_grant){share->account->id, share->size, share->account->address};
    for (const struct hold *hold = lease->holds; hold; hold = hold->lease_next) {
        const struct holder *holder = hold->holder;

        *ARENA_APPEND(arena, snapshot.holds) =
            (struct stored_hold){holder->pid, holder->started, holder->uid, hold->joined,
                                 holder == lease->maker && !hold->joined};
    }
    return snapshot;
}

static bool grants_are_valid(const struct snapshot *snapshot)
{
    if (snapshot->grants.count > JOB_SLOTS || (snapshot->grants.count == 0) != snapshot->elastic)
        return false;
    EACH (grant, snapshot->grants)
        if (!text_is_printable(grant->device))
            return false;
    return true;
}

const char *snapshot_check(const struct ledger *ledger, const struct snapshot *snapshot)
{
    const struct lease *parent = snapshot->parent ? ledger_find(ledger, snapshot->parent) : NULL;

    if (strlen(snapshot->id) != LEASE_ID_SIZE - 1 ||
        snapshot->id[strspn(snapshot->id, "0123456789abcdef")])
        return "its id is malformed";
    if (ledger_find(ledger, snapshot->id) ||
        ledger_find_own(ledger, snapshot->uid, snapshot->name, snapshot->token))
        return "it repeats another record";
    /* It may equal the last: while a record cannot be read, its number can be given out again. */
    if (snapshot->serial < max_u64(ledger->last_serial, 1) || snapshot->serial > WIRE_INT_MAX / 2)
        return "its serial number is out of order";
    if (snapshot->name && !text_is_printable(snapshot->name))
        return "its name is not printable";
    if (parent && (snapshot->elastic || parent->elastic || lease_depth(parent) >= LEASE_MOST_DEPTH))
        return "it cannot lie inside its parent";
    return grants_are_valid(snapshot) ? NULL : "its grants are malformed";
}

struct lease *snapshot_restore(struct ledger *ledger, const struct snapshot *snapshot,
                               holder_finder *find, void *context)
{
    /* One whose parent's record was lost is kept, at the top level. */
    struct lease_terms terms = {
        .id = snapshot->id,
        .name = snapshot->name,
        .token = snapshot->token,
        .owner = {snapshot->uid, snapshot->groups},
        .expires_ms = snapshot->expires_ms,
        .parent = snapshot->parent ? ledger_find(ledger, snapshot->parent) : NULL,
        .elastic = snapshot->elastic,
    };

    ledger->last_serial = snapshot->serial - 1;
    struct lease *lease = ledger_add(ledger, &terms);
    EACH (grant, snapshot->grants) {
        struct account *account = ledger_account(ledger, grant->device);

        account_note_address(account, grant->address);
        lease_add_share(lease, account, grant->size);
    }
    EACH (name, snapshot->enforced)
        for (size_t api = 0; api < N_APIS; api++)
            lease->enforced[api] |= same_text(*name, api_names[api]);
    EACH (stored, snapshot->holds) {
        struct holder *holder = find(context, stored);

        if (!holder)
            continue;
        hold_add(ledger, holder, lease, stored->joined);
        if (stored->maker && !stored->joined)
            lease->maker = holder;
    }
    return lease;
}

void snapshot_end_abandoned(struct ledger *ledger)
{
    struct arena arena = {0};
    string_list ids = {0};

    /* By id, since ending one can end others. */
    for (const struct lease *lease = ledger->leases; lease; lease = lease->by_id.next)
        if (!lease->name && !lease->holds)
            *ARENA_APPEND(&arena, ids) = arena_strdup(&arena, lease->id);
    EACH (id, ids) {
        struct lease *lease = ledger_find(ledger, *id);

        if (lease)
            ledger_end_if_abandoned(ledger, lease);
    }
    arena_free(&arena);
}
