/* The charges of live allocations, by handle. The caller holds the lock. */
#pragma once

#include "client/enforce/budget/budget.h"

/* A zeroed one is empty. */
struct handles {
    struct handle *table;
    size_t n_due;       /* refunds worth waiting for */
    uint64_t round;     /* of waiting; a refund that missed its round is no longer waited for */
    uint64_t touched;   /* of the charges on a CPU, as last counted */
    uint64_t untouched; /* the rest of those that can be counted */
};

/*
 * The handle must not be there yet. Does nothing if memory runs out. What was filled counts as
 * touched, unless it `may_be_shared` with a child.
 */
void handles_add(struct handles *handles, unsigned kind, uint64_t value,
                 const struct budget_charge *charge, bool may_be_shared);

bool handles_find(struct handles *handles, unsigned kind, uint64_t value,
                  struct budget_charge *charge);

bool handles_remove(struct handles *handles, unsigned kind, uint64_t value,
                    struct budget_charge *charge);

void handles_remove_owned(struct handles *handles, uintptr_t owner,
                          void (*each)(const struct budget_charge *charge));

/*
 * Counts again each charge that is not all touched. One that was filled at an unknown address is
 * touched if the process `is_alone`: no child shares its pages.
 */
void handles_count_touched(struct handles *handles, int pagemap, bool is_alone);

/* Takes every charge for untouched, until a count shows otherwise. */
void handles_forget_touched(struct handles *handles);

void handles_retain(struct handles *handles, unsigned kind, uint64_t value);

/* True for the last reference, which makes the refund due. */
bool handles_release(struct handles *handles, unsigned kind, uint64_t value);

void handles_give_up_waiting(struct handles *handles);
