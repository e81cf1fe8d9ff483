#include "daemon/ledger/restore.h"

#include "daemon/ledger/binding.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/queue.h"
#include "daemon/ledger/reservation.h"
#include "proto/text.h"

static bool is_id(const char *text)
{
    return strlen(text) == ID_SIZE - 1 && !text[strspn(text, "0123456789abcdef")];
}

static bool grants_are_valid(const struct snapshot *snapshot)
{
    bool is_reservation = !snapshot->elastic && !snapshot->waiting;

    if (is_reservation && (snapshot->grants.count == 0 || snapshot->grants.count > JOB_SLOTS))
        return false;
    EACH (grant, snapshot->grants)
        if (!text_is_printable(grant->device) || (is_reservation && grant->size == 0))
            return false;
    EACH (member, snapshot->holds)
        EACH (carried, member->carried)
            if (!text_is_printable(carried->device))
                return false;
    return true;
}

static size_t job_depth(const struct job *job)
{
    return job ? 1 + job_depth(job->parent) : 0;
}

/* One whose parent's record was lost is kept, at the top level. */
static struct job *parent_job(const struct ledger *ledger, const struct snapshot *snapshot)
{
    if (!snapshot->parent)
        return nullptr;

    const struct reservation *parent = reservation_find(ledger, snapshot->parent);
    return snapshot->elastic ? job_find(ledger, snapshot->parent) : parent ? parent->job : nullptr;
}

static bool repeats_another(const struct ledger *ledger, const struct snapshot *snapshot)
{
    const struct job *job = snapshot->elastic ? job_find(ledger, snapshot->id) : nullptr;
    char *key = reservation_key(snapshot->uid, snapshot->name, snapshot->token);
    bool repeats = snapshot->elastic
                       ? job && job->stored
                       : !snapshot->waiting && (reservation_find(ledger, snapshot->id) ||
                                                reservation_find_key(ledger, key));

    free(key);
    return repeats;
}

const char *restore_check(const struct ledger *ledger, const struct snapshot *snapshot)
{
    const struct job *job = snapshot->job ? job_find(ledger, snapshot->job) : nullptr;

    if (!is_id(snapshot->id) || (snapshot->job && !is_id(snapshot->job)))
        return "its id is malformed";
    if (repeats_another(ledger, snapshot))
        return "it repeats another record";
    if (snapshot->serial == 0 || snapshot->serial > WIRE_INT_MAX / 2)
        return "its serial number is out of range";
    if (snapshot->name ? !text_is_printable(snapshot->name) : snapshot->waiting && !snapshot->token)
        return "its name is missing or not printable";
    if (job_depth(parent_job(ledger, snapshot)) >= NESTING_MOST)
        return "it cannot lie inside its parent";
    if (job && job->owner.uid != snapshot->uid)
        return "its job is another user's";
    return grants_are_valid(snapshot) ? nullptr : "its grants are malformed";
}

/* Version 0.1.0 had no jobs. What a process had made for itself alone was one budget. */
static struct job *makers_job(const struct ledger *ledger, const struct snapshot *snapshot)
{
    const struct stored_member *maker = snapshot->holds.items;

    if (snapshot->holds.count != 1 || !maker->maker || snapshot->enforced.count > 0)
        return nullptr;

    const struct process *process = process_find(ledger, maker->pid);
    return process && process->started == maker->started
               ? process_own_job(process, snapshot->uid, parent_job(ledger, snapshot))
               : nullptr;
}

static struct job *find_job(struct ledger *ledger, const struct snapshot *snapshot)
{
    const char *id = snapshot->job && !snapshot->elastic ? snapshot->job : snapshot->id;
    struct job *job = job_find(ledger, id);

    if (!job && !snapshot->job)
        job = makers_job(ledger, snapshot);
    return job ? job
               : job_add(ledger, id, &(struct user){snapshot->uid, snapshot->groups},
                         parent_job(ledger, snapshot));
}

/* In version 0.1.0 the newest reservation came first, and one that was made for others last. */
static uint64_t entered_of(const struct stored_member *stored, const struct snapshot *snapshot,
                           const struct job *job)
{
    if (stored->entered.known)
        return stored->entered.value;
    if (snapshot->elastic)
        return 1;
    return job->shared && !stored->joined ? 0 : snapshot->serial + 1;
}

static struct books *books_of(struct ledger *ledger, const struct stored_grant *grant)
{
    struct books *books = books_open(ledger, grant->device);

    books_note_identity(books, grant->address, grant->named_by);
    return books;
}

static void restore_member(struct job *job, struct process *process,
                           const struct stored_member *stored, const struct snapshot *snapshot)
{
    struct member *member = member_find(job, process);
    struct standing standing = member ? member->standing : (struct standing){};

    standing.entered = max_u64(standing.entered, entered_of(stored, snapshot, job));
    standing.joined |= stored->joined;
    standing.attached |= snapshot->job ? stored->attached : snapshot->enforced.count > 0;
    standing.n_attachments = max_u64(standing.n_attachments, stored->n_attachments);
    member = member_set(job, process, standing);
    EACH (carried, stored->carried)
        member_carry(member, account_open(job, books_of(job->ledger, carried)), carried->size);
    job->ledger->last_serial = max_u64(job->ledger->last_serial, standing.entered);
    if (stored->maker)
        job->maker = process;
}

static void restore_reservation(struct job *job, const struct snapshot *snapshot)
{
    struct ledger *ledger = job->ledger;
    struct reservation *parent =
        snapshot->parent ? reservation_find(ledger, snapshot->parent) : nullptr;
    struct reservation_terms terms = {
        snapshot->id,         snapshot->serial,
        snapshot->name,       snapshot->token,
        snapshot->expires_ms, parent && parent->job == job->parent ? parent : nullptr};
    struct reservation *reservation = reservation_add(job, &terms);

    job->shared |= !!snapshot->name;
    EACH (stored, snapshot->holds)
        job->shared |= stored->joined;
    EACH (grant, snapshot->grants) {
        struct account *account =
            reservation_grant(reservation, books_of(ledger, grant), grant->size)->account;

        account->most = max_u64(account->most, account->reserved);
    }
}

static void restore_job(struct job *job, const struct snapshot *snapshot)
{
    job->serial = snapshot->serial;
    job->stored = true;
    job->shared |= snapshot->shared;
    EACH (grant, snapshot->grants) {
        struct account *account = account_open(job, books_of(job->ledger, grant));

        account->most = max_u64(account->most, grant->size);
    }
}

void restore_record(struct ledger *ledger, const struct snapshot *snapshot, process_finder *find,
                    void *context)
{
    ledger->last_serial = max_u64(ledger->last_serial, snapshot->serial);
    if (snapshot->waiting) {
        queue_keep_place(ledger, snapshot->id, snapshot->serial,
                         reservation_key(snapshot->uid, snapshot->name, snapshot->token));
        return;
    }

    struct job *job = find_job(ledger, snapshot);
    if (snapshot->elastic)
        restore_job(job, snapshot);
    else
        restore_reservation(job, snapshot);
    if (job->parent)
        job->parent->shared = true;
    job->migrated |= !snapshot->job;
    EACH (name, snapshot->enforced)
        if (api_named(*name) < N_APIS)
            job->enforced[api_named(*name)] = true;
    EACH (stored, snapshot->holds) {
        struct process *process = find(context, stored);

        if (process)
            restore_member(job, process, stored, snapshot);
    }
}

static void store_anew(struct job *job)
{
    struct fault ignored;

    if (job_store(job, &ignored))
        EACH_LINKED (reservation, job->reservations, next)
            reservation_store(reservation, &ignored);
}

void restore_finish(struct ledger *ledger)
{
    EACH_LINKED (job, ledger->jobs, hh.next) {
        if (!job->stored)
            job->serial = ++ledger->last_serial;
        if (job->migrated)
            store_anew(job);
    }
}
