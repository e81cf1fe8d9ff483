#include "daemon/ledger/reservation.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

#include "daemon/ledger/snapshot.h"

struct reservation *reservation_find(const struct ledger *ledger, const char *id)
{
    struct reservation *reservation;

    HASH_FIND(by_id, ledger->reservations, id, strlen(id), reservation);
    return reservation;
}

char *reservation_key(uint64_t uid, const char *name, const char *token)
{
    if (!name && !token)
        return nullptr;
    return xasprintf("%" PRIu64 "%c%s", uid, name ? '/' : '#', name ? name : token);
}

struct reservation *reservation_find_key(const struct ledger *ledger, const char *key)
{
    struct reservation *reservation = nullptr;

    if (key)
        HASH_FIND(by_key, ledger->reservations_by_key, key, strlen(key), reservation);
    return reservation;
}

size_t reservation_depth(const struct reservation *reservation)
{
    return reservation ? 1 + reservation_depth(reservation->parent) : 0;
}

static int compare_expiry(const void *left, const void *right)
{
    const struct reservation *a = left;
    const struct reservation *b = right;

    if (a->expires_ms.value != b->expires_ms.value)
        return a->expires_ms.value < b->expires_ms.value ? -1 : 1;
    return strcmp(a->id, b->id);
}

struct reservation *reservation_add(struct job *job, const struct reservation_terms *terms)
{
    struct ledger *ledger = job->ledger;
    struct reservation *added = xcalloc(1, sizeof(*added));

    *added = (struct reservation){
        .serial = terms->serial,
        .name = xstrdup(terms->name),
        .token = xstrdup(terms->token),
        .key = reservation_key(job->owner.uid, terms->name, terms->token),
        .expires_ms = terms->expires_ms,
        .job = job,
        .parent = terms->parent,
    };
    snprintf(added->id, ID_SIZE, "%s", terms->id);
    DL_APPEND(job->reservations, added);
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the id ends within its field */
    HASH_ADD(by_id, ledger->reservations, id, strlen(added->id), added);
    if (added->key)
        HASH_ADD_KEYPTR(by_key, ledger->reservations_by_key, added->key, strlen(added->key), added);
    if (added->expires_ms.known)
        must(tsearch(added, &ledger->reservations_by_expiry, compare_expiry));
    if (added->parent) {
        LIST_SET(added->parent->children, added, sibling, true);
        added->parent->n_unnamed_children += !added->name;
    }
    quota_charge(ledger->quota, job->owner.uid, RESOURCE_RESERVATIONS, 1);
    return added;
}

struct grant *grant_find(const struct reservation *reservation, const struct books *books)
{
    EACH_LINKED (grant, reservation->grants, reservation_next)
        if (grant->account->books == books)
            return grant;
    return nullptr;
}

struct grant *reservation_grant(struct reservation *reservation, struct books *books, uint64_t size)
{
    struct grant *grant = grant_find(reservation, books);

    if (!grant) {
        grant = xcalloc(1, sizeof(*grant));
        grant->reservation = reservation;
        grant->account = account_open(reservation->job, books);
        LL_APPEND2(reservation->grants, grant, reservation_next);
    }
    grant_resize(grant, max_u64(grant->size, size));
    return grant;
}

void grant_remove(struct grant *grant)
{
    grant_resize(grant, 0);
    LL_DELETE2(grant->reservation->grants, grant, reservation_next);
    free(grant);
}

void reservation_move(struct reservation *reservation, struct job *job)
{
    DL_DELETE(reservation->job->reservations, reservation);
    DL_APPEND(job->reservations, reservation);
    reservation->job = job;
    EACH_LINKED (grant, reservation->grants, reservation_next) {
        uint64_t size = grant->size;

        grant_resize(grant, 0);
        grant->account = account_open(job, grant->account->books);
        grant_resize(grant, size);
    }
}

void reservation_remove(struct reservation *reservation)
{
    struct job *job = reservation->job;
    struct ledger *ledger = job->ledger;

    while (reservation->children)
        reservation_remove(reservation->children);
    while (reservation->grants) /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it is unlinked */
        grant_remove(reservation->grants);
    DL_DELETE(job->reservations, reservation);
    HASH_DELETE(by_id, ledger->reservations, reservation);
    if (reservation->key)
        HASH_DELETE(by_key, ledger->reservations_by_key, reservation);
    if (reservation->expires_ms.known)
        tdelete(reservation, &ledger->reservations_by_expiry, compare_expiry);
    if (reservation->parent) {
        LIST_SET(reservation->parent->children, reservation, sibling, false);
        reservation->parent->n_unnamed_children -= !reservation->name;
        job_changed(reservation->parent->job, false);
    }
    quota_refund(ledger->quota, job->owner.uid, RESOURCE_RESERVATIONS, 1);
    ledger->n_changes++;
    free(reservation->name);
    free(reservation->token);
    free(reservation->key);
    free(reservation);
}

static void store_family(const struct reservation *reservation)
{
    struct fault ignored;

    reservation_store(reservation, &ignored);
    EACH_LINKED (child, reservation->children, sibling_next)
        store_family(child);
}

/* Children first, so that a crash leaves none without its parent. It tries them all. */
static bool erase_family(const struct reservation *reservation, struct fault *fault)
{
    const struct ledger *ledger = reservation->job->ledger;
    bool erased = true;

    EACH_LINKED (child, reservation->children, sibling_next)
        erased &= erase_family(child, fault);
    return ledger->io->erase(ledger->context, reservation->serial, reservation->id, fault) &&
           erased;
}

bool reservation_release(struct reservation *reservation, struct fault *fault)
{
    if (!erase_family(reservation, fault)) {
        store_family(reservation);
        return false;
    }
    reservation_remove(reservation);
    return true;
}

/* A record that stays is no obstacle here: what ends the reservation now would end it again. */
static void end_by_itself(struct reservation *reservation)
{
    struct fault ignored;

    erase_family(reservation, &ignored);
    reservation_remove(reservation);
}

bool job_share(struct job *job, struct fault *fault)
{
    job->shared = true;
    job->shared = job_store(job, fault);
    job_changed(job, true);
    EACH_LINKED (account, job->accounts, job_next)
        account_update(account);
    return job->shared;
}

/* A search that always goes left ends at the tree's first element. */
static int note_and_go_left(const void *place, const void *reservation)
{
    **(const void **const *)place = reservation;
    return -1;
}

static struct reservation *first_to_expire(const struct ledger *ledger)
{
    void *first = nullptr;
    void **place = &first;

    tfind(&place, &ledger->reservations_by_expiry, note_and_go_left);
    return first;
}

maybe_u64 ledger_next_expiry(const struct ledger *ledger)
{
    const struct reservation *reservation = first_to_expire(ledger);

    return reservation ? reservation->expires_ms : UNKNOWN;
}

static bool is_abandoned(const struct job *job)
{
    return !job->members && job->reservations && !job->reservations->name &&
           job->reservations->n_unnamed_children == 0;
}

/* A process that moves keeps its charges here until it has a row in its new job. */
static bool has_been_left(const struct job *job)
{
    EACH_LINKED (account, job->accounts, job_next)
        if (account->charged > 0)
            return false;
    EACH_LINKED (member, job->members, next)
        if (member->standing.attached || member->carried ||
            process_member(member->process) == member)
            return false;
    return true;
}

static bool is_done(const struct job *job)
{
    if (job->reservations || job->n_children > 0)
        return false;
    /* One that only gathered its maker's reservations has no other purpose. */
    if (!job->members || job_is_pooled(job))
        return !job->members || (job->maker && (!job->files || has_been_left(job)));
    EACH_LINKED (account, job->accounts, job_next)
        if (account->sums.claimed > 0)
            return false;
    return true;
}

static void settle_job(struct job *job)
{
    struct ledger *ledger = job->ledger;
    struct fault ignored;

    while (is_abandoned(job))
        end_by_itself(job->reservations);
    accounts_publish(ledger);
    LIST_SET(ledger->changed_jobs, job, changed, false);
    if (job->outdated && job->files)
        ledger->io->publish(ledger->context, job, nullptr);
    job->outdated = false;
    if (!is_done(job)) {
        if (job->needs_store && job->files)
            job_store(job, &ignored);
        return;
    }
    if (job->stored)
        ledger->io->erase(ledger->context, job->serial, job->id, &ignored);
    if (job->files)
        ledger->io->close_files(ledger->context, job);
    job_remove(job);
}

void ledger_settle(struct ledger *ledger)
{
    while (value_or(ledger_next_expiry(ledger), UINT64_MAX) <= ledger->now_ms)
        end_by_itself(first_to_expire(ledger));
    for (accounts_publish(ledger); ledger->changed_jobs; accounts_publish(ledger))
        settle_job(ledger->changed_jobs);
}
