#include "client/enforce/budget/usage.h"

uint64_t usage_total(const struct usage *usage)
{
    uint64_t overhead = max_u64(usage->fixed, usage->excess);

    /* Lazy memory hides the overhead's growth, which the estimate has room for. */
    if (usage->lazy)
        overhead = max_u64(overhead, usage->estimate);
    /* Where nothing measures, the estimate is charged once however many contexts there are. */
    if (usage->opening && !usage->measured.known)
        overhead = max_u64(overhead, usage->estimate);
    else
        overhead = add_capped(overhead, mul_capped(usage->opening, usage->estimate));

    uint64_t total = add_capped(add_capped(usage->allocated, usage->unmeasured), overhead);
    return total > 0 ? add_capped(total, usage->headroom) : 0;
}

static uint64_t cost_of(const struct budget_charge *charge)
{
    return add_capped(charge->size, charge->padding);
}

void usage_add(struct usage *usage, const struct budget_charge *charge)
{
    uint64_t cost = cost_of(charge);

    if (charge->unmeasured) {
        usage->unmeasured = add_capped(usage->unmeasured, cost);
        return;
    }
    usage->allocated = add_capped(usage->allocated, cost);
    usage->grown = add_capped(usage->grown, cost);
    if (charge->lazy)
        usage->lazy = add_capped(usage->lazy, cost);
}

void usage_remove(struct usage *usage, const struct budget_charge *charge)
{
    uint64_t cost = cost_of(charge);

    if (charge->unmeasured) {
        usage->unmeasured = sub_capped(usage->unmeasured, cost);
        return;
    }
    usage->allocated = sub_capped(usage->allocated, cost);
    usage->grown = sub_capped(usage->grown, cost);
    usage->freed = add_capped(usage->freed, cost);
    usage->ever_freed += cost;
    if (charge->lazy)
        usage->lazy = sub_capped(usage->lazy, cost);
}

void usage_set_live(struct usage *usage, const struct budget_charge *charge, bool live)
{
    if (charge->lazy || charge->unmeasured)
        return;
    usage->ever_resident += live ? cost_of(charge) : 0;
    usage->resident = live ? add_capped(usage->resident, cost_of(charge))
                           : sub_capped(usage->resident, cost_of(charge));
}

void usage_measure(struct usage *usage, struct usage_mark before, maybe_u64 used, bool after_load)
{
    uint64_t freed_since = usage->ever_freed - before.ever_freed;
    uint64_t most_allocated = add_capped(usage->allocated, freed_since);
    uint64_t least_resident =
        sub_capped(usage->resident, usage->ever_resident - before.ever_resident);

    usage->measured = used;
    usage->grown = sub_capped(most_allocated, before.allocated);
    if (!used.known)
        return;
    usage->excess = sub_capped(used.value, most_allocated);
    /* A refund comes just before the memory goes, so the excess may still include it. */
    if (after_load)
        usage->fixed = max_u64(usage->fixed, sub_capped(usage->excess, before.freed));
    usage->fixed = min_u64(usage->fixed, sub_capped(used.value, least_resident));
    usage->freed = freed_since;
}

void usage_end_context(struct usage *usage, struct usage_mark before, maybe_u64 used)
{
    usage->opening = sub_capped(usage->opening, 1);
    if (used.known && usage->measured.known)
        usage->fixed += sub_capped(used.value, usage->measured.value + usage->grown);
    else
        usage->fixed = max_u64(usage->fixed, usage->estimate);
    usage_measure(usage, before, used, true);
}
