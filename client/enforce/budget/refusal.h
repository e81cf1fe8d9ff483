/* Tells the user, on standard error, which limit was met. Calls must take turns. */
#pragma once

#include "client/enforce/budget/accounts.h"

/* Only the first of these three in a process prints anything. */
void refusal_too_large(struct accounts *accounts, const struct account *account,
                       const struct budget_charge *charge);
void refusal_no_room(struct accounts *accounts, const struct account *account, uint64_t size);
void refusal_of_context(struct accounts *accounts, const struct account *account);
