#include "daemon/ledger/exchange.h"

#include "daemon/ledger/carried.h"

void job_read_charges(struct job *job)
{
    bool carries = false;

    if (!job->files)
        return;
    EACH_LINKED (account, job->accounts, job_next)
        carries |= account->carried > 0;
    /* First, so that the reading below has all that such a process has posted. */
    EACH_LINKED (member, carries ? job->members : nullptr, next)
        if (member->carried && member->standing.attached &&
            job->ledger->io->has_posted(job->ledger->context, member))
            member_drop_carried(member);
    job->ledger->io->read_charges(job->ledger->context, job);
    EACH_LINKED (account, job->accounts, job_next)
        account_update(account);
    /* It may have been waiting to end until its charges were gone. */
    if (job->maker && !job->reservations)
        job_changed(job, false);
}

void books_read_charges(struct books *books)
{
    struct account *account, *next;

    DL_FOREACH_SAFE2 (books->unsettled, account, next, unsettled_next)
        job_read_charges(account->job);
}

static uint64_t due_limit(const struct account *account)
{
    if (account_state(account->job, account) == ACCOUNT_POOLED)
        return account->borrowed;
    return sub_capped(account->reserved, account->inner.sums.claimed + account->uncharged +
                                             account_carried(account) + account->withheld);
}

/*
 * A process charges and then reads its limit again, while this lowers the limit and then reads the
 * charges. So either the process sees the new limit and backs out, or its charge is seen here.
 */
static void publish(struct account *account)
{
    struct job *job = account->job;
    uint64_t limit = due_limit(account);
    bool lower = limit < account->limit;
    bool whole = limit == account->reserved;
    enum limit_bound bound = account_state(job, account) == ACCOUNT_POOLED ? LIMIT_POOL
                             : whole                                       ? LIMIT_RESERVATION
                                                                           : LIMIT_RESERVATION_LEFT;

    if (limit == account->limit && bound == account->bound)
        return;
    account->limit = limit;
    account->bound = bound;
    account_believe(account, limit);
    if (job->files)
        job->ledger->io->publish(job->ledger->context, job, account);
    if (lower)
        job_read_charges(job);
    account_update(account);
}

void accounts_publish(struct ledger *ledger)
{
    for (struct account *account; (account = ledger->changed_accounts);) {
        LIST_SET(ledger->changed_accounts, account, changed, false);
        publish(account);
    }
}
