#include "daemon/store/ledger_store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/ledger/restore.h"

/* An empty file, which shows that the folder has not been deleted and made anew. */
#define WHOLE_MARK "whole"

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
        return nullptr;
    }
    if (!why && !same_text(name, name_of(snapshot->serial, snapshot->id).text))
        why = "it does not match the file's name";
    if (why)
        return why;
    restore_record(ledger, snapshot, find_process, loading);
    backup_note(&loading->stored->backup, name, store_text_of(&loading->stored->store, snapshot));
    return nullptr;
}

static bool recover(struct ledger_store *stored, struct fault *fault)
{
    if (!backup_replay(&stored->backup, &stored->store, fault))
        return false;
    return mknodat(stored->store.fd, WHOLE_MARK, S_IFREG | 0600, 0) == 0 ||
           fail(fault, FAULT_SYSTEM_FAILURE, "cannot write in %s: %s", stored->store.path,
                strerror(errno));
}

bool ledger_store_open(struct ledger_store *stored, const char *runtime_dir, const char *state_dir,
                       struct fault *fault)
{
    sd_id128_t boot;
    int error = sd_id128_get_boot(&boot);

    if (error < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot read the boot's id: %s", strerror(-error));
    sd_id128_to_string(boot, stored->boot);
    stored->store = (struct store){.type = &snapshot_type, .format = SNAPSHOT_FORMAT};
    stored->backup =
        (struct backup){.path = xasprintf("%s/ledger.backup", state_dir), .boot = stored->boot};
    return store_open(&stored->store, runtime_dir, "ledger", fault) &&
           (faccessat(stored->store.fd, WHOLE_MARK, F_OK, 0) == 0 || recover(stored, fault));
}

void ledger_store_abandon(struct ledger_store *stored)
{
    unlinkat(stored->store.fd, WHOLE_MARK, 0);
    stored->abandoned = true;
}

bool ledger_store_load(struct ledger_store *stored, struct processes *processes,
                       struct fault *fault)
{
    struct loading loading = {stored, processes, 0};

    if (!store_load(&stored->store, take, &loading, fault))
        return false;
    /* Starting without them would hand their memory out a second time. */
    if (loading.error)
        return fail(fault, FAULT_SYSTEM_FAILURE,
                    "cannot watch the processes that hold reservations: %s",
                    strerror(loading.error));
    backup_rewrite(&stored->backup);
    return true;
}

bool ledger_store_put(struct ledger_store *stored, struct snapshot snapshot, struct fault *fault)
{
    snapshot.format = SNAPSHOT_FORMAT;
    snapshot.boot = stored->boot;

    struct record_name name = name_of(snapshot.serial, snapshot.id);
    char *text = store_text_of(&stored->store, &snapshot);
    if (!stored->abandoned && !store_put_text(&stored->store, name.text, text, fault)) {
        free(text);
        return false;
    }
    backup_note(&stored->backup, name.text, text);
    return true;
}

bool ledger_store_remove(struct ledger_store *stored, uint64_t serial, const char *id,
                         struct fault *fault)
{
    struct record_name name = name_of(serial, id);

    if (!store_remove(&stored->store, name.text, fault))
        return false;
    backup_note(&stored->backup, name.text, nullptr);
    return true;
}
