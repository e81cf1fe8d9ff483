#include "daemon/ledger/membership.h"

#include "daemon/ledger/admission.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/snapshot.h"
#include "proto/units.h"

/* A job's record lists its members, and is written again for each new one. */
#define MEMBERS_MOST 4096

struct job *job_named(const struct ledger *ledger, const char *id)
{
    const struct reservation *reservation = reservation_find(ledger, id);
    struct job *job = reservation ? reservation->job : job_find(ledger, id);

    return reservation || (job && job_is_pooled(job)) ? job : nullptr;
}

struct job *job_named_for(const struct ledger *ledger, const char *id, uint64_t uid,
                          struct fault *fault)
{
    struct job *job = job_named(ledger, id);

    if (job && (job->owner.uid == uid || quota_is_admin(ledger->quota, uid)))
        return job;
    fail_about(fault, job ? FAULT_PERMISSION_DENIED : FAULT_NO_SUCH_RESERVATION, nullptr);
    return nullptr;
}

static void withhold(const struct reservation *reservation, bool withheld)
{
    EACH_LINKED (grant, reservation->grants, reservation_next) {
        grant->account->withheld = withheld ? grant->size : 0;
        account_update(grant->account);
    }
}

/* Whether its job can do without it. That holds until limits are next published. */
static bool is_spare(const struct reservation *reservation, struct fault *fault)
{
    withhold(reservation, true);
    accounts_publish(reservation->job->ledger);
    withhold(reservation, false);
    EACH_LINKED (grant, reservation->grants, reservation_next) {
        uint64_t use = account_own_use(grant->account);

        if (use > grant->account->reserved - grant->size)
            return fail(fault, FAULT_CONFLICT,
                        "the process that made reservation %s uses %s on %s, which its other "
                        "reservations do not cover",
                        reservation->id, format_size(use).text, grant->account->books->id);
    }
    return true;
}

static bool split_off(struct reservation *reservation, struct fault *fault)
{
    struct job *old = reservation->job;

    if (!is_spare(reservation, fault))
        return false;

    struct job *job = job_add(old->ledger, nullptr, &old->owner, old->parent);
    job->shared = true;
    job->maker = old->maker;
    if (job->maker)
        member_set(job, job->maker, (struct standing){});
    reservation_move(reservation, job);
    if (job_store(job, fault) && reservation_store(reservation, fault))
        return true;
    reservation_move(reservation, old);
    return false;
}

bool reservation_share(struct reservation *reservation, struct fault *fault)
{
    struct job *job = reservation->job;

    return job->shared ||
           (job->reservations->next ? split_off(reservation, fault) : job_share(job, fault));
}

bool member_is_allowed(const struct ledger *ledger, const struct job *job,
                       const struct process *process, struct fault *fault)
{
    if (job && job->n_members >= MEMBERS_MOST)
        return fail_limit(fault, "members", "a reservation may have %d processes at most",
                          MEMBERS_MOST);
    return quota_allows(ledger->quota, process->uid, RESOURCE_MEMBERSHIPS, 1, fault);
}

/* Left in the job's reservation there, and beside it in what the job draws on. */
static uint64_t room_to_bring(const struct job *job, struct books *books)
{
    const struct account *account = account_find(job, books);
    struct taker taker = {&job->owner, job->serial, job->parent, true};
    struct room room = room_of(job->ledger, books, taker);

    if (!account)
        return room_left(&room);
    return room_left(&room) +
           sub_capped(account->reserved, account_own_use(account) + account->inner.sums.claimed);
}

/* The job whose reservation could be filled again once the process has moved; or nullptr. */
static const struct job *job_left_for(const struct process *process, const struct job *job)
{
    const struct member *from = process_attachment(process), *to = member_find(job, process);
    const struct job *left = from ? from->job : nullptr;

    while (left && !left->reservations)
        left = left->parent;
    return job_is_within(job, left) || (to && to->carried) ? nullptr : left;
}

bool process_may_move(const struct process *process, struct job *job, struct fault *fault)
{
    const struct job *left = job_left_for(process, job);
    const struct member *from = process_attachment(process);

    if (!left)
        return true;
    job_read_charges(job);
    EACH_LINKED (account, from->job->accounts, job_next) {
        const struct account *outer = account_find(left, account->books);
        uint64_t size = outer ? min_u64(member_holds(from, account), outer->reserved) : 0;

        if (size > room_to_bring(job, account->books))
            return fail(fault, FAULT_CONFLICT,
                        "this process holds %s of reservation %s, and there is no room for that "
                        "outside it on %s; change jobs before allocating",
                        format_size(size).text, left->reservations->id, account->books->id);
    }
    return true;
}

/* What it brings was admitted only where it came from, so nobody's slack may count on that room. */
static void bring_charges(const struct member *from, struct member *to)
{
    member_drop_carried(to);
    EACH_LINKED (source, from->job->accounts, job_next) {
        uint64_t size = member_holds(from, source);

        if (size == 0)
            continue;

        struct account *account = account_open(to->job, source->books);
        uint64_t before = max_u64(account->limit, account->charged) + account->carried;

        account_believe(account, min_u64(before + size, WIRE_INT_MAX));
        member_carry(to, account, size);
        books_take_back_slack(account->books);
    }
}

void process_keep_room(const struct process *process, struct job *job)
{
    struct fault ignored;

    if (!job_left_for(process, job))
        return;
    bring_charges(process_attachment(process), member_find(job, process));
    job_store(job, &ignored);
}

/* With `enters`, this becomes the job that the process is in. */
static bool enter(struct job *job, struct process *process, bool enters, bool joined,
                  struct fault *fault)
{
    struct member *member = member_find(job, process);
    struct standing before = member ? member->standing : (struct standing){}, after = before;
    const struct member *attachment = process_attachment(process);

    after.joined |= joined;
    if (enters && (!member || process_member(process) != member))
        after.entered = ++job->ledger->last_serial;
    if (member && after.joined == before.joined && after.entered == before.entered)
        return true;
    if (!member && !member_is_allowed(job->ledger, job, process, fault))
        return false;

    struct member *changed = member_set(job, process, after);
    if (job_store(job, fault)) {
        if (enters && attachment && attachment->job != job)
            job_changed(attachment->job, true);
        return true;
    }
    if (member)
        member_set(job, process, before);
    else
        member_remove(changed);
    return false;
}

struct job *membership_join(struct ledger *ledger, struct process *process, const char *id,
                            struct fault *fault)
{
    struct reservation *reservation = reservation_find(ledger, id);

    if (reservation && !reservation_share(reservation, fault))
        return nullptr;

    struct job *job = job_named(ledger, id);
    const struct member *now = process_member(process);
    /* What it has reserved for itself stays its budget, unless that lies outside this job. */
    bool stays = now && now->job != job && now->job->reservations &&
                 (!reservation || job_is_within(now->job, job));
    bool moves = !stays && (!now || now->job != job);

    if ((moves && !process_may_move(process, job, fault)) ||
        !enter(job, process, !stays, true, fault))
        return nullptr;
    if (moves)
        process_keep_room(process, job);
    return job;
}

struct job *membership_stay(struct ledger *ledger, struct process *process, const struct user *user,
                            struct fault *fault)
{
    const struct member *inherited = member_of_pid(ledger, process->pid);

    if (inherited)
        return enter(inherited->job, process, true, inherited->standing.joined, fault)
                   ? inherited->job
                   : nullptr;

    struct job *job = job_add(ledger, nullptr, user, nullptr);
    return enter(job, process, true, false, fault) ? job : nullptr;
}

static void detach(struct member *member)
{
    struct fault ignored;

    if (!member->standing.attached && !member->carried)
        return;
    member->standing.attached = false;
    member_drop_carried(member);
    job_changed(member->job, false);
    job_store(member->job, &ignored);
}

bool membership_attach(struct job *job, struct process *process, enum api api, struct fault *fault)
{
    struct member *member = member_find(job, process), *from = process_attachment(process);
    struct standing before = member->standing;
    bool was_enforced = job->enforced[api], is_new = !before.attached || from != member;

    if (from && from != member)
        bring_charges(from, member);
    job->enforced[api] = member->standing.attached = true;
    member->standing.n_attachments += is_new;
    if ((is_new || !was_enforced) && !job_store(job, fault)) {
        job->enforced[api] = was_enforced;
        member->standing = before;
        return false;
    }
    EACH_LINKED (other, process->members, process_next)
        if (other != member)
            detach(other);
    return true;
}
