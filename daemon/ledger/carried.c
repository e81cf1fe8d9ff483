#include "daemon/ledger/carried.h"

void member_carry(struct member *member, struct account *account, uint64_t size)
{
    if (size == 0)
        return;

    struct carried *carried = xcalloc(1, sizeof(*carried));

    *carried = (struct carried){account, size, member->carried};
    member->carried = carried;
    account->carried += size;
    account_update(account);
}

void member_drop_carried(struct member *member)
{
    for (struct carried *carried; (carried = member->carried); free(carried)) {
        member->carried = carried->next;
        carried->account->carried -= carried->size;
        account_update(carried->account);
        member->job->needs_store = true;
        job_changed(member->job, false);
    }
}

static uint64_t charged_by(const struct member *member, const struct account *account)
{
    const struct ledger *ledger = member->job->ledger;

    return member->standing.attached && member->job->files && account->most > 0
               ? ledger->io->charged_by(ledger->context, account, member->process->pid)
               : 0;
}

uint64_t member_holds(const struct member *member, const struct account *account)
{
    uint64_t size = charged_by(member, account);

    EACH_LINKED (carried, member->carried, next)
        size += carried->account == account ? carried->size : 0;
    return min_u64(size, account->most);
}

void job_lose_counters(struct job *job, bool readable)
{
    EACH_LINKED (member, job->members, next) {
        EACH_LINKED (account, member->standing.attached ? job->accounts : nullptr, job_next)
            member_carry(member, account, readable ? charged_by(member, account) : account->most);
        member->standing.attached = false;
    }
    job_changed(job, false);
}
