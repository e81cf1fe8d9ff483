#include "daemon/ledger/measurement.h"

#include "daemon/ledger/job.h"

/* The innermost job that has a part in the device. Use that belongs to none is other use. */
static struct account *account_for(struct job *job, struct books *books)
{
    for (; job; job = job->parent)
        if (job_is_pooled(job) || account_find(job, books))
            return account_open(job, books);
    return nullptr;
}

static void attribute(struct ledger *ledger, struct books *books, const struct process_use *use)
{
    const struct member *attachment = process_attachment(process_find(ledger, use->pid));
    const struct member *member = attachment ? attachment : last_member_of_pid(ledger, use->pid);
    struct account *account = account_for(member ? member->job : nullptr, books);
    uint64_t size = min_u64(use->used, books->device->size);

    if (!account)
        return;
    if (attachment && account->job == attachment->job)
        account->measured += size;
    else
        account->uncharged += size;
    account_update(account);
}

/*
 * Some sources, such as NVML under WSL, tie use to no process. It is then taken for what jobs have
 * charged, except for as much as was there already when they had charged nothing.
 */
static void attribute_unlisted(struct books *books)
{
    struct measurement *last = &books->measurement;
    uint64_t unlisted = sub_capped(books->device->size, add_capped(last->free, last->listed));
    uint64_t left = sub_capped(unlisted, last->nobodys);
    bool any_charged = false;

    EACH_LINKED (account, left > 0 ? books->accounts : nullptr, next) {
        if (account->measured > 0 || account->most == 0)
            continue;
        job_read_charges(account->job);
        any_charged |= account->charged > 0;
        account->measured = min_u64(left, account->charged);
        left -= account->measured;
        account_update(account);
    }
    last->nobodys = any_charged ? min_u64(last->nobodys, unlisted) : unlisted;
}

void measurement_book(struct ledger *ledger, const struct device *device,
                      const struct sample *sample, uint64_t taken_ms)
{
    struct books *books = device->books;
    struct measurement *last = &books->measurement;
    bool partial = sample && same_text(sample->source, FDINFO_PARTIAL);

    *last = (struct measurement){
        .source = partial ? FDINFO_PARTIAL : source_name(device->source),
        .failed = !sample || !sample->free.known,
        .taken_ms = taken_ms,
        .nobodys = last->nobodys,
    };
    ledger->n_changes++;
    /* Overruns that were last seen stay booked until the source says otherwise. */
    if (last->failed)
        return;
    last->free = sample->free.value;
    last->computing = sample->computing;
    EACH_LINKED (account, books->pool.sums.measured ? books->accounts : nullptr, next)
        if (account->measured > 0 || account->uncharged > 0) {
            account->measured = account->uncharged = 0;
            account_update(account);
        }
    EACH (use, sample->processes) {
        last->listed = add_capped(last->listed, use->used);
        attribute(ledger, books, use);
    }
    attribute_unlisted(books);
}
