#include "daemon/store/ledger_store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/ledger/snapshot.h"

struct loading {
    struct ledger_store *stored;
    struct processes *processes;
    int error; /* why a living holder could not be watched */
};

/* Files are named by serial, so that in name order parents come before their children. */
struct record_name {
    char text[40];
};

static struct record_name name_of(uint64_t serial, const char *id)
{
    struct record_name name;

    snprintf(name.text, sizeof(name.text), "%016" PRIu64 "-%s", serial, id);
    return name;
}

static struct holder *find_holder(void *context, const struct stored_hold *hold)
{
    struct loading *loading = context;
    struct holder *holder = processes_hold_again(
        loading->processes, (struct process){hold->pid, hold->started, hold->uid, -1});

    if (!holder && errno != ESRCH)
        loading->error = errno;
    return holder;
}

static const char *take(void *context, const char *name, const void *record)
{
    struct loading *loading = context;
    const struct snapshot *snapshot = record;
    struct ledger *ledger = loading->processes->ledger;
    const char *why = snapshot_check(ledger, snapshot);
    struct fault ignored;

    if (!same_text(snapshot->boot, loading->stored->boot)) {
        store_remove(&loading->stored->store, name, &ignored);
        return NULL;
    }
    if (!why && !same_text(name, name_of(snapshot->serial, snapshot->id).text))
        why = "it does not match the file's name";
    if (!why)
        snapshot_restore(ledger, snapshot, find_holder, loading);
    return why;
}

bool ledger_store_open(struct ledger_store *stored, const char *runtime_dir,
                       struct processes *processes, struct fault *fault)
{
    struct loading loading = {stored, processes, 0};
    sd_id128_t boot;
    int error = sd_id128_get_boot(&boot);

    if (error < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot read the boot's id: %s", strerror(-error));
    sd_id128_to_string(boot, stored->boot);
    stored->store = (struct store){.type = &snapshot_type, .format = SNAPSHOT_FORMAT};
    if (!store_open(&stored->store, runtime_dir, "ledger", fault) ||
        !store_load(&stored->store, take, &loading, fault))
        return false;
    /* Starting without them would hand their memory out a second time. */
    return !loading.error ||
           fail(fault, FAULT_SYSTEM_FAILURE,
                "cannot watch the processes that hold reservations: %s", strerror(loading.error));
}

bool ledger_store_put(struct ledger_store *stored, const struct lease *lease, struct fault *fault)
{
    struct arena arena = {0};
    struct snapshot snapshot = snapshot_take(lease, stored->boot, &arena);
    bool put = store_put(&stored->store, name_of(lease->serial, lease->id).text, &snapshot, fault);

    arena_free(&arena);
    return put;
}

bool ledger_store_remove(struct ledger_store *stored, const struct lease *lease,
                         struct fault *fault)
{
    return store_remove(&stored->store, name_of(lease->serial, lease->id).text, fault);
}
