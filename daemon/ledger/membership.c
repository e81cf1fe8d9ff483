#include "daemon/ledger/membership.h"

#include "daemon/ledger/admission.h"
#include "daemon/ledger/snapshot.h"
#include "proto/units.h"

/* A job's record lists its members, and is written again for each new one. */
#define MEMBERS_MOST 4096

struct job *job_named(const struct ledger *ledger, const char *id)
{
    const struct reservation *reservation = reservation_find(ledger, id);
    struct job *job = reservation ? reservation->job : job_find(ledger, id);

    return reservation || (job && job_is_pooled(job)) ? job : NULL;
}

struct job *job_named_for(const struct ledger *ledger, const char *id, uint64_t uid,
                          struct fault *fault)
{
    struct job *job = job_named(ledger, id);

    if (job && (job->owner.uid == uid || quota_is_admin(ledger->quota, uid)))
        return job;
    fail_about(fault, job ? FAULT_PERMISSION_DENIED : FAULT_NO_SUCH_RESERVATION, NULL);
    return NULL;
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

    struct job *job = job_add(old->ledger, NULL, &old->owner, old->parent);
    job->shared = true;
    job->maker = old->maker;
    if (job->maker)
        member_set(job, job->maker, (struct standing){0});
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

/* The job whose reservation could be filled again once the process has moved; or NULL. */
static struct job *job_left_for(const struct process *process, const struct job *job)
{
    const struct member *member = member_find(job, process);
    struct job *left = process_attachment(process);

    while (left && !left->reservations)
        left = left->parent;
    return job_is_within(job, left) || (member && member->standing.lost) ? NULL : left;
}

/* The counters do not say which process charged what, so it may be bringing all of it. */
static uint64_t may_bring(const struct account *from, const struct job *left)
{
    const struct account *reserved = account_find(left, from->books);

    return reserved ? min_u64(from->charged, reserved->reserved) : 0;
}

bool process_may_move(const struct process *process, struct job *job, struct fault *fault)
{
    const struct job *left = job_left_for(process, job);
    struct job *from = process_attachment(process);

    if (!left)
        return true;
    job_read_charges(from);
    job_read_charges(job);
    EACH_LINKED (account, from->accounts, job_next)
        if (may_bring(account, left) > room_to_bring(job, account->books))
            return fail(fault, FAULT_CONFLICT,
                        "this process may hold %s of reservation %s, and there is no room for "
                        "that outside it on %s; change jobs before allocating",
                        format_size(account->charged).text, left->reservations->id,
                        account->books->id);
    return true;
}

void process_keep_room(const struct process *process, struct job *job)
{
    const struct job *left = job_left_for(process, job);

    EACH_LINKED (from, left ? process_attachment(process)->accounts : NULL, job_next) {
        if (may_bring(from, left) == 0)
            continue;

        struct account *to = account_open(job, from->books);
        member_find(job, process)->standing.lost = true;
        to->lost += may_bring(from, left);
        account_believe(to, to->lost);
        account_update(to);
        books_take_back_slack(to->books);
    }
}

/* With `enters`, this becomes the job that the process is in. */
static bool enter(struct job *job, struct process *process, bool enters, bool joined,
                  struct fault *fault)
{
    struct member *member = member_find(job, process);
    struct standing before = member ? member->standing : (struct standing){0}, after = before;
    struct job *attachment = process_attachment(process);

    after.joined |= joined;
    if (enters && (!member || process_member(process) != member))
        after.entered = ++job->ledger->last_serial;
    if (member && after.joined == before.joined && after.entered == before.entered)
        return true;
    if (!member && !member_is_allowed(job->ledger, job, process, fault))
        return false;

    struct member *changed = member_set(job, process, after);
    if (job_store(job, fault)) {
        if (enters && attachment && attachment != job)
            job_changed(attachment, true);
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
        return NULL;

    struct job *job = job_named(ledger, id);
    const struct member *now = process_member(process);
    /* What it has reserved for itself stays its budget, unless that lies outside this job. */
    bool stays = now && now->job != job && now->job->reservations &&
                 (!reservation || job_is_within(now->job, job));
    bool moves = !stays && (!now || now->job != job);

    if ((moves && !process_may_move(process, job, fault)) ||
        !enter(job, process, !stays, true, fault))
        return NULL;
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
                   : NULL;

    struct job *job = job_add(ledger, NULL, user, NULL);
    return enter(job, process, true, false, fault) ? job : NULL;
}

/* The process will bring its charges along, so that much more must be believed of the job. */
static void expect_charges(struct job *job, struct job *from)
{
    job_read_charges(from);
    EACH_LINKED (account, from->accounts, job_next)
        if (account->charged + account->lost > 0) {
            struct account *to = account_open(job, account->books);

            account_believe(to, min_u64(to->most + account->charged + account->lost, WIRE_INT_MAX));
        }
}

static void forget_lost_charges(const struct process *process)
{
    struct fault ignored;

    EACH_LINKED (member, process->members, process_next)
        if (member->standing.lost) {
            member->standing.lost = false;
            job_changed(member->job, false);
            job_store(member->job, &ignored);
        }
}

bool membership_attach(struct job *job, struct process *process, enum api api, struct fault *fault)
{
    struct member *member = member_find(job, process);
    struct job *from = process_attachment(process);
    bool was_enforced = job->enforced[api], was_attached = member->standing.attached;

    /* It was expected in another job, and has stayed. */
    if (was_attached && !process->moving) {
        job_read_charges(job);
        forget_lost_charges(process);
    }
    if (from == job && was_attached && was_enforced)
        return true;
    if (from && from != job)
        expect_charges(job, from);
    job->enforced[api] = member->standing.attached = true;
    if (!job_store(job, fault)) {
        job->enforced[api] = was_enforced;
        member->standing.attached = was_attached;
        return false;
    }
    if (from && from != job)
        member_find(from, process)->standing.attached = false;
    process->moving |= from && !was_attached;
    return true;
}

struct job *membership_confirm(struct process *process)
{
    struct job *job = process_attachment(process);

    if (!job || !member_find(job, process)->standing.attached)
        return NULL;
    job_read_charges(job);
    /* Nobody admitted what it brought, and the job that it left could borrow that much again. */
    EACH_LINKED (account, process->moving ? job->accounts : NULL, job_next)
        books_take_back_slack(account->books);
    process->moving = false;
    forget_lost_charges(process);
    if (job_has_ended(job))
        return NULL;
    ledger_settle(job->ledger);
    return job;
}
