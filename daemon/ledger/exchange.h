/* What passes between the ledger and a job's files: limits go out, and charges come in. */
#pragma once

#include "daemon/ledger/account.h"

/* Tells jobs their new limits. Memory that a lower limit frees counts as free only after this. */
void accounts_publish(struct ledger *ledger);

void job_read_charges(struct job *job);

/* Those of every job whose claim on the device depends on them. */
void books_read_charges(struct books *books);
