#include "daemon/ledger/snapshot.h"

#define THIS struct stored_grant
static CODEC_TYPE(stored_grant_type, FIELD(device), FIELD(size), OPTIONAL(address),
                  OPTIONAL(named_by));
#undef THIS

#define THIS struct stored_member
static CODEC_TYPE(stored_member_type, FIELD(pid), FIELD(started), FIELD(uid), FIELD(joined),
                  FIELD(maker), OPTIONAL(entered), OPTIONAL(attached), OPTIONAL(n_attachments),
                  OPTIONAL_RECORDS(carried, stored_grant_type));
#undef THIS

#define THIS struct snapshot
CODEC_TYPE(snapshot_type, FIELD(format), FIELD(boot), FIELD(id), FIELD(serial), OPTIONAL(name),
           OPTIONAL(token), FIELD(uid), FIELD(groups), OPTIONAL(expires_ms), OPTIONAL(parent),
           OPTIONAL(job), FIELD(elastic), OPTIONAL(waiting), OPTIONAL(shared), FIELD(enforced),
           RECORDS(grants, stored_grant_type), RECORDS(holds, stored_member_type));
#undef THIS

string_list job_enforced_apis(const struct job *job, struct arena *arena)
{
    string_list names = {};

    for (size_t api = 0; api < N_APIS; api++)
        if (job->enforced[api])
            *ARENA_APPEND(arena, names) = apis[api].name;
    return names;
}

static struct stored_grant grant_on(const struct account *account, uint64_t size)
{
    const struct books *books = account->known_as;

    return (struct stored_grant){books->id, size, books->address, books->named_by};
}

static struct stored_member stored_member_of(const struct member *member, struct standing standing)
{
    const struct process *process = member->process;

    return (struct stored_member){.pid = process->pid,
                                  .started = process->started,
                                  .uid = process->uid,
                                  .joined = standing.joined,
                                  .maker = process == member->job->maker,
                                  .entered = known(standing.entered),
                                  .attached = standing.attached,
                                  .n_attachments = standing.n_attachments};
}

static bool put(const struct job *job, struct snapshot *snapshot, struct arena *arena,
                struct fault *fault)
{
    snapshot->job = job->id;
    snapshot->uid = job->owner.uid;
    snapshot->groups = job->owner.groups;

    bool stored = job->ledger->io->put(job->ledger->context, snapshot, fault);
    arena_free(arena);
    return stored;
}

bool reservation_store(const struct reservation *reservation, struct fault *fault)
{
    const struct job *job = reservation->job;
    struct arena arena = {};
    struct snapshot snapshot = {
        .id = reservation->id,
        .serial = reservation->serial,
        .name = reservation->name,
        .token = reservation->token,
        .expires_ms = reservation->expires_ms,
        .parent = reservation->parent ? reservation->parent->id : nullptr,
    };

    EACH_LINKED (grant, reservation->grants, reservation_next)
        *ARENA_APPEND(&arena, snapshot.grants) = grant_on(grant->account, grant->size);
    EACH_LINKED (member, job->members, next)
        if (member->process == job->maker)
            *ARENA_APPEND(&arena, snapshot.holds) =
                stored_member_of(member, (struct standing){.entered = member->standing.entered});
    return put(job, &snapshot, &arena, fault);
}

bool job_store(struct job *job, struct fault *fault)
{
    if (job->parent && !job->parent->stored && !job_store(job->parent, fault))
        return false;

    struct arena arena = {};
    struct snapshot snapshot = {
        .id = job->id,
        .serial = job->serial,
        .parent = job->parent ? job->parent->id : nullptr,
        .elastic = true,
        .shared = job->shared,
        .enforced = job_enforced_apis(job, &arena),
    };

    EACH_LINKED (account, job->accounts, job_next)
        *ARENA_APPEND(&arena, snapshot.grants) = grant_on(account, account->most);
    EACH_LINKED (member, job->members, next) {
        struct stored_member stored = stored_member_of(member, member->standing);

        EACH_LINKED (carried, member->carried, next)
            *ARENA_APPEND(&arena, stored.carried) = grant_on(carried->account, carried->size);
        *ARENA_APPEND(&arena, snapshot.holds) = stored;
    }
    if (!put(job, &snapshot, &arena, fault))
        return false;
    job->stored = true;
    job->needs_store = false;
    return true;
}
