/*
 * What a process holds that its job's counters do not show: it is bringing that from another job,
 * or charged it in counters that are lost. It counts as use until the process has posted it, or
 * ends.
 */
#pragma once

#include "daemon/ledger/account.h"

/* The account is one of the member's job. */
void member_carry(struct member *member, struct account *account, uint64_t size);

void member_drop_carried(struct member *member);

/* All that the process holds in that account: what it carries, and what it has charged. */
uint64_t member_holds(const struct member *member, const struct account *account);

/*
 * The job's processes must attach again, and until then carry what they hold. If their counters
 * are no longer `readable`, each is taken to hold the most that it could.
 */
void job_lose_counters(struct job *job, bool readable);
