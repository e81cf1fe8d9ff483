/* The charges of live allocations, by handle. The caller holds the lock. */
#pragma once

#include "client/enforce/budget/budget.h"

/* A zeroed one is empty. */
struct handles {
    struct handle *table;
    size_t n_due;       /* refunds worth waiting for */
    uint64_t round;     /* of waiting; a refund that missed its round is no longer waited for */
    uint64_t touched;   /* of the charges on a CPU, as last counted */
    uint64_t untouched; /* the rest of those whose address is known */
};

/* The handle must not be there yet. Does nothing if memory runs out. */
void handles_add(struct handles *handles, unsigned kind, uint64_t value,
                 const struct budget_charge *charge);

bool handles_find(struct handles *handles, unsigned kind, uint64_t value,
                  struct budget_charge *charge);

bool handles_remove(struct handles *handles, unsigned kind, uint64_t value,
                    struct budget_charge *charge);

void handles_remove_owned(struct handles *handles, uintptr_t owner,
                          void (*each)(const struct budget_charge *charge));

/* Counts again each charge that is not all touched yet. Returns their total size. */
uint64_t handles_count_touched(struct handles *handles, int pagemap);

/* Takes every charge for untouched, until a count shows otherwise. */
void handles_forget_touched(struct handles *handles);

void handles_retain(struct handles *handles, unsigned kind, uint64_t value);

/* True for the last reference, which makes the refund due. */
bool handles_release(struct handles *handles, unsigned kind, uint64_t value);

void handles_give_up_waiting(struct handles *handles);
