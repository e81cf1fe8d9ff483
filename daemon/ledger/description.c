#include "daemon/ledger/description.h"

#include "daemon/ledger/capacity.h"
#include "daemon/ledger/job.h"
#include "daemon/ledger/snapshot.h"

static maybe_u64 use_if_known(const struct job *job, const struct books *books, uint64_t used)
{
    const struct device *device = books->device;

    if (!device)
        return UNKNOWN;
    if (device_is_sampled(device))
        return books_other_use(books).known ? known(used) : UNKNOWN;
    return device->source == SOURCE_HOST || job->files || used ? known(used) : UNKNOWN;
}

static struct reservation_info describe_members(const struct job *job, struct arena *arena)
{
    struct reservation_info info = {
        .id = job->id, .uid = job->owner.uid, .enforced = job_enforced_apis(job, arena)};

    EACH_LINKED (member, job->members, next)
        *ARENA_APPEND(arena, info.pids) = member->process->pid;
    return info;
}

struct reservation_info reservation_describe(const struct reservation *reservation,
                                             struct arena *arena)
{
    const struct job *job = reservation->job;
    struct reservation_info info = describe_members(job, arena);

    info.id = reservation->id;
    info.name = reservation->name;
    info.parent = reservation->parent ? reservation->parent->id : nullptr;
    if (reservation->expires_ms.known)
        info.expires_in_ms = known(sub_capped(reservation->expires_ms.value, job->ledger->now_ms));
    EACH_LINKED (grant, reservation->grants, reservation_next) {
        const struct books *books = grant->account->books;

        *ARENA_APPEND(arena, info.grants) =
            (struct grant_info){books->id, grant->size, use_if_known(job, books, grant->used)};
    }
    return info;
}

/* Its part in the devices where it has reserved nothing: all of them, or those that it uses. */
static struct reservation_info describe_unreserved(const struct job *job, bool all,
                                                   struct arena *arena)
{
    struct reservation_info info = describe_members(job, arena);

    info.elastic = true;
    EACH (device, job->ledger->table->devices) {
        const struct account *account = account_find(job, device->books);
        uint64_t used = account && account->reserved == 0 ? account->sums.used : 0;

        if (all || used > 0)
            *ARENA_APPEND(arena, info.grants) =
                (struct grant_info){device->id, 0, use_if_known(job, device->books, used)};
    }
    if (job->parent && job->parent->reservations)
        info.parent = job->parent->reservations->id;
    return info;
}

struct reservation_info job_describe(const struct job *job, struct arena *arena)
{
    return job->reservations ? reservation_describe(job->reservations, arena)
                             : describe_unreserved(job, true, arena);
}

static bool uses_more_devices(const struct job *job)
{
    EACH_LINKED (account, job->accounts, job_next)
        if (account->reserved == 0 && account->sums.used > 0)
            return true;
    return false;
}

struct reservations_reply ledger_describe(const struct ledger *ledger, struct arena *arena)
{
    /* An empty list, not a null one. */
    struct reservations_reply reply = {.ended.items =
                                           arena_calloc(arena, 1, sizeof(*reply.ended.items))};

    EACH_LINKED (reservation, ledger->reservations, by_id.next)
        *ARENA_APPEND(arena, reply.reservations) = reservation_describe(reservation, arena);
    EACH_LINKED (job, ledger->jobs, hh.next) {
        bool elastic = job_is_pooled(job) && !job->reservations;

        /* An ended job's figure includes those of the jobs that were inside it. */
        if (!elastic && (!uses_more_devices(job) || (job->parent && job_has_ended(job->parent))))
            continue;

        struct reservation_info info = describe_unreserved(job, elastic, arena);
        if (job_is_pooled(job))
            *ARENA_APPEND(arena, reply.reservations) = info;
        else
            *ARENA_APPEND(arena, reply.ended) = info;
    }
    return reply;
}
