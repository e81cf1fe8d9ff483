/* Decides on charges, and reconciles them with measured use. The caller holds the lock. */
#pragma once

#include "client/enforce/budget/views.h"

/* Refuses only after refunding the dead, measuring and asking; `*refuser` then stood in the way. */
enum budget_verdict charging_take(struct views *views, const struct budget_charge *charge,
                                  const struct budget_view **refuser);

/* These two return the view that stands in the way, or nullptr. */
const struct budget_view *charging_begin_context(struct views *views, const struct view_set *set);
const struct budget_view *charging_end_context(struct views *views, const struct view_set *set);

void charging_force(struct views *views, const struct budget_charge *charge);
void charging_refund(struct views *views, const struct budget_charge *charge);
void charging_set_live(struct views *views, const struct budget_charge *charge, bool live);

/* See usage_measure(). Where no device in use is measured, it calls nobody. */
void charging_measure(struct views *views, bool after_load);

/* Measures, knowing that the process may have left a device altogether. */
void charging_context_ended(struct views *views);

uint64_t charging_room(struct views *views, const struct budget_view *view);
bool charging_within_limits(struct views *views);
