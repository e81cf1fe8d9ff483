/*
 * What one process holds on one device: its own allocations, and what the driver takes besides.
 * Arithmetic only.
 *
 * A measurement shows the driver's overhead plus whatever is resident. Lazy allocations, and those
 * that another thread is making or freeing, may or may not be; so it only brackets the overhead.
 */
#pragma once

#include "client/enforce/budget/budget.h"

struct usage {
    uint64_t allocated;
    uint64_t lazy;       /* these two are parts of allocated */
    uint64_t resident;   /* certain to show in a measurement */
    uint64_t unmeasured; /* beside allocated: never shows */
    uint64_t estimate;   /* of a context's overhead, from the daemon */
    uint64_t fixed;      /* contexts and code, as far as is known */
    uint64_t excess;     /* what the last measurement showed beyond allocated */
    uint64_t headroom;   /* charged on top of any other use, for kernel launches */
    uint64_t opening;    /* how many contexts are being created */
    maybe_u64 measured;
    uint64_t grown; /* the rise in allocated since the last measurement, */
    uint64_t freed; /* and all refunds since then */
    /* Running totals, which show what other threads did during a measurement. */
    uint64_t ever_freed;
    uint64_t ever_resident;
};

/* Where a usage stood as a measurement began. */
struct usage_mark {
    uint64_t allocated, freed, ever_freed, ever_resident;
};

static inline struct usage_mark usage_mark(const struct usage *usage)
{
    return (struct usage_mark){usage->allocated, usage->freed, usage->ever_freed,
                               usage->ever_resident};
}

/* What the job's counters file must show for this process. */
uint64_t usage_total(const struct usage *usage);

void usage_add(struct usage *usage, const struct budget_charge *charge);
void usage_remove(struct usage *usage, const struct budget_charge *charge);

/* Says that the driver has made the allocation, or is about to be asked to free it. */
void usage_set_live(struct usage *usage, const struct budget_charge *charge, bool live);

/* `after_load` says that any rise is code or a context, and will stay. */
void usage_measure(struct usage *usage, struct usage_mark before, maybe_u64 used, bool after_load);

/* Ends one of the `opening`, with a measurement taken after it. */
void usage_end_context(struct usage *usage, struct usage_mark before, maybe_u64 used);
