/* Decides on charges, and reconciles them with measured use. Calls must take turns. */
#pragma once

#include "client/enforce/budget/accounts.h"

/* These return the account that stands in the way, or NULL. */

const struct account *charging_too_large(struct accounts *accounts,
                                         const struct budget_charge *charge);

/* Refuses only after refunding the dead and measuring. */
const struct account *charging_take(struct accounts *accounts, const struct budget_charge *charge);

const struct account *charging_begin_context(struct accounts *accounts,
                                             const struct budget_accounts *set);

const struct account *charging_end_context(struct accounts *accounts,
                                           const struct budget_accounts *set);

void charging_force(struct accounts *accounts, const struct budget_charge *charge);
void charging_refund(struct accounts *accounts, const struct budget_charge *charge);

void charging_set_live(struct accounts *accounts, const struct budget_charge *charge, bool live);

/* See usage_measure(). Where no device in use is measured, it calls nobody. */
void charging_measure(struct accounts *accounts, bool after_load);

/* Measures, knowing that the process may have left a device altogether. */
void charging_context_ended(struct accounts *accounts);

uint64_t charging_room(struct accounts *accounts, const struct account *account);

bool charging_within_limits(struct accounts *accounts);
