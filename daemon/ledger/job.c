#include "daemon/ledger/job.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/ledger/carried.h"

/* Multiplying by an odd number maps no two numbers to one. */
void ledger_make_id(const struct ledger *ledger, uint64_t number, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%016" PRIx64, (ledger->salt + number) * (ledger->salt | 1));
}

struct job *job_add(struct ledger *ledger, const char *id, const struct user *owner,
                    struct job *parent)
{
    struct job *job = xcalloc(1, sizeof(*job));

    *job = (struct job){.ledger = ledger, .owner = user_copy(owner), .parent = parent};
    if (id) {
        snprintf(job->id, ID_SIZE, "%s", id);
    } else {
        ledger_make_id(ledger, -++ledger->n_job_ids, job->id);
        job->serial = ++ledger->last_serial;
    }
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the id ends within its field */
    HASH_ADD_STR(ledger->jobs, id, job);
    if (parent)
        parent->n_children++;
    job_changed(job, false);
    return job;
}

void job_remove(struct job *job)
{
    struct ledger *ledger = job->ledger;

    while (job->members)
        member_remove(job->members);
    while (job->accounts)
        account_close(job->accounts);
    if (job->parent) {
        job->parent->n_children--;
        job_changed(job->parent, false);
    }
    LIST_SET(ledger->changed_jobs, job, changed, false);
    HASH_DEL(ledger->jobs, job);
    free(job->owner.groups.items);
    free(job);
}

struct job *job_find(const struct ledger *ledger, const char *id)
{
    struct job *job;

    HASH_FIND_STR(ledger->jobs, id, job);
    return job;
}

bool job_is_within(const struct job *job, const struct job *outer)
{
    return job && (job == outer || job_is_within(job->parent, outer));
}

struct process *process_find(const struct ledger *ledger, uint64_t pid)
{
    struct process *process;

    HASH_FIND(hh, ledger->processes, &pid, sizeof(pid), process);
    return process;
}

struct process *process_add(struct ledger *ledger, struct process process)
{
    struct process *added = xcalloc(1, sizeof(*added));

    *added = process;
    if (!ledger->processes || added->started < ledger->earliest_start)
        ledger->earliest_start = added->started;
    HASH_ADD(hh, ledger->processes, pid, sizeof(added->pid), added);
    quota_charge(ledger->quota, added->uid, RESOURCE_PROCESSES, 1);
    return added;
}

void process_remove_if_idle(struct ledger *ledger, uint64_t pid)
{
    struct process *process = process_find(ledger, pid);

    if (!process || process->members)
        return;
    ledger->io->forget_process(ledger->context, process);
    HASH_DEL(ledger->processes, process);
    quota_refund(ledger->quota, process->uid, RESOURCE_PROCESSES, 1);
    free(process);
}

void process_leave(struct ledger *ledger, struct process *process)
{
    uint64_t pid = process->pid;

    /* It is freed with its last membership. */
    for (; process; process = process_find(ledger, pid)) {
        struct job *job = process->members->job;

        member_remove(process->members);
        job_read_charges(job);
    }
}

struct member *member_find(const struct job *job, const struct process *process)
{
    struct member *member;

    DL_SEARCH_SCALAR(job->members, member, process, process);
    return member;
}

struct member *member_set(struct job *job, struct process *process, struct standing standing)
{
    struct member *member = member_find(job, process);

    if (member) {
        DL_DELETE2(process->members, member, process_prev, process_next);
    } else {
        member = xcalloc(1, sizeof(*member));
        *member = (struct member){.process = process, .job = job};
        DL_APPEND(job->members, member);
        job->n_members++;
        quota_charge(job->ledger->quota, process->uid, RESOURCE_MEMBERSHIPS, 1);
    }
    member->standing = standing;
    /* A process may have made thousands of jobs that it never entered. */
    if (standing.entered)
        LIST_INSERT_BY(process->members, member, standing.entered, process_prev, process_next);
    else
        DL_PREPEND2(process->members, member, process_prev, process_next);
    return member;
}

void member_remove(struct member *member)
{
    struct process *process = member->process;
    struct job *job = member->job;

    member_drop_carried(member);
    DL_DELETE2(process->members, member, process_prev, process_next);
    DL_DELETE(job->members, member);
    job->n_members--;
    if (job->maker == process)
        job->maker = nullptr;
    job_changed(job, false);
    free(member);
    quota_refund(job->ledger->quota, process->uid, RESOURCE_MEMBERSHIPS, 1);
    process_remove_if_idle(job->ledger, process->pid);
}

typedef bool member_test(const struct member *member);

static bool is_any(const struct member *member)
{
    return member;
}

static bool is_running(const struct member *member)
{
    return !job_has_ended(member->job);
}

static bool is_attached(const struct member *member)
{
    return member->standing.attached;
}

static bool carries(const struct member *member)
{
    return member->carried;
}

static struct member *find_last(const struct process *process, member_test *test)
{
    struct member *member = nullptr;

    while (process && (member = LIST_BEFORE(process->members, member, process_prev)) &&
           member->standing.entered)
        if (test(member))
            return member;
    return nullptr;
}

struct member *process_member(const struct process *process)
{
    return find_last(process, is_running);
}

struct member *process_attachment(const struct process *process)
{
    struct member *member = find_last(process, is_attached);

    return member ? member : find_last(process, carries);
}

static struct member *find_in_ancestry(const struct ledger *ledger, uint64_t pid, member_test *test)
{
    for (unsigned steps = 0; ledger->processes && pid != 0 && steps < ANCESTORS_MOST; steps++) {
        struct member *member = find_last(process_find(ledger, pid), test);

        if (member)
            return member;
        pid = ledger->io->parent_of(pid, ledger->earliest_start);
    }
    return nullptr;
}

struct member *member_of_pid(const struct ledger *ledger, uint64_t pid)
{
    return find_in_ancestry(ledger, pid, is_running);
}

struct member *last_member_of_pid(const struct ledger *ledger, uint64_t pid)
{
    return find_in_ancestry(ledger, pid, is_any);
}

struct reservation *member_scope(const struct member *member)
{
    struct reservation *reservation = member ? member->job->reservations : nullptr;

    if (!reservation)
        return nullptr;
    return member->standing.joined && member->job->shared ? reservation : reservation->parent;
}

struct job *process_own_job(const struct process *process, uint64_t uid, const struct job *parent)
{
    const struct member *member = process_member(process);
    struct job *job = member ? member->job : nullptr;

    return job && job->maker == process && !job->shared && job->owner.uid == uid &&
                   job->parent == parent && (job->reservations || job->n_members == 1)
               ? job
               : nullptr;
}
