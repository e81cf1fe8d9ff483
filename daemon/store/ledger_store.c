#include "daemon/store/ledger_store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/ledger/restore.h"

struct loading {
    struct ledger_store *stored;
    struct processes *processes;
    int error; /* why a living process could not be watched */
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

static struct process *find_process(void *context, const struct stored_member *member)
{
    struct loading *loading = context;
    struct process *process = processes_watch_again(
        loading->processes,
        (struct process){.pid = member->pid, .started = member->started, .uid = member->uid});

    if (!process && errno != ESRCH)
        loading->error = errno;
    return process;
}

static const char *take(void *context, const char *name, const void *record)
{
    struct loading *loading = context;
    const struct snapshot *snapshot = record;
    struct ledger *ledger = loading->processes->ledger;
    const char *why = restore_check(ledger, snapshot);
    struct fault ignored;

    if (!same_text(snapshot->boot, loading->stored->boot)) {
        store_remove(&loading->stored->store, name, &ignored);
        return NULL;
    }
    if (!why && !same_text(name, name_of(snapshot->serial, snapshot->id).text))
        why = "it does not match the file's name";
    if (!why)
        restore_record(ledger, snapshot, find_process, loading);
    return why;
}

bool ledger_store_open(struct ledger_store *stored, const char *parent, const char *name,
                       struct fault *fault)
{
    sd_id128_t boot;
    int error = sd_id128_get_boot(&boot);

    if (error < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot read the boot's id: %s", strerror(-error));
    sd_id128_to_string(boot, stored->boot);
    stored->store = (struct store){.type = &snapshot_type, .format = SNAPSHOT_FORMAT};
    return store_open(&stored->store, parent, name, fault);
}

struct move {
    struct store *from, *to;
    struct fault *fault;
    bool failed;
};

static const char *move_record(void *context, const char *name, const void *record)
{
    struct move *move = context;

    move->failed = move->failed || !store_put(move->to, name, record, move->fault) ||
                   !store_remove(move->from, name, move->fault);
    return NULL;
}

bool ledger_store_take_over(struct ledger_store *stored, const char *parent, struct fault *fault)
{
    struct ledger_store saved = {.store.fd = -1};
    struct move move = {&saved.store, &stored->store, fault, false};
    char *path = xasprintf("%s/" SAVED_LEDGER, parent);
    bool exists = access(path, F_OK) == 0;

    free(path);
    if (!exists)
        return true;

    bool moved = ledger_store_open(&saved, parent, SAVED_LEDGER, fault) &&
                 store_load(&saved.store, move_record, &move, fault) && !move.failed;
    store_close(&saved.store);
    return moved;
}

bool ledger_store_load(struct ledger_store *stored, struct processes *processes,
                       struct fault *fault)
{
    struct loading loading = {stored, processes, 0};

    if (!store_load(&stored->store, take, &loading, fault))
        return false;
    /* Starting without them would hand their memory out a second time. */
    return !loading.error ||
           fail(fault, FAULT_SYSTEM_FAILURE,
                "cannot watch the processes that hold reservations: %s", strerror(loading.error));
}

bool ledger_store_put(struct ledger_store *stored, struct snapshot snapshot, struct fault *fault)
{
    snapshot.format = SNAPSHOT_FORMAT;
    snapshot.boot = stored->boot;
    return store_put(&stored->store, name_of(snapshot.serial, snapshot.id).text, &snapshot, fault);
}

bool ledger_store_remove(struct ledger_store *stored, uint64_t serial, const char *id,
                         struct fault *fault)
{
    return store_remove(&stored->store, name_of(serial, id).text, fault);
}
