/* Tells the user, on standard error, which limit was met. The caller holds the lock. */
#pragma once

#include "client/enforce/budget/views.h"

/* Only the first of these three in a process prints anything. */
void refusal_too_large(struct views *views, const struct budget_view *view,
                       const struct budget_charge *charge);
void refusal_no_room(struct views *views, const struct budget_view *view, uint64_t size);
void refusal_of_context(struct views *views, const struct budget_view *view);
