#include "client/enforce/budget/holding.h"

uint64_t holding_total(const struct holding *holding)
{
    uint64_t overhead = max_u64(holding->fixed, holding->excess);

    /* Lazy memory hides the overhead's growth, which the estimate has room for. */
    if (holding->lazy)
        overhead = max_u64(overhead, holding->estimate);
    /* Where nothing measures, the estimate is charged once however many contexts there are. */
    if (holding->opening && !holding->measured.known)
        overhead = max_u64(overhead, holding->estimate);
    else
        overhead = add_capped(overhead, mul_capped(holding->opening, holding->estimate));
    return add_capped(add_capped(holding->allocated, holding->unmeasured), overhead);
}

static uint64_t cost_of(const struct budget_charge *charge)
{
    return add_capped(charge->size, charge->padding);
}

void holding_add(struct holding *holding, const struct budget_charge *charge)
{
    uint64_t cost = cost_of(charge);

    if (charge->unmeasured) {
        holding->unmeasured = add_capped(holding->unmeasured, cost);
        return;
    }
    holding->allocated = add_capped(holding->allocated, cost);
    holding->grown = add_capped(holding->grown, cost);
    if (charge->lazy)
        holding->lazy = add_capped(holding->lazy, cost);
}

void holding_remove(struct holding *holding, const struct budget_charge *charge)
{
    uint64_t cost = cost_of(charge);

    if (charge->unmeasured) {
        holding->unmeasured = sub_capped(holding->unmeasured, cost);
        return;
    }
    holding->allocated = sub_capped(holding->allocated, cost);
    holding->grown = sub_capped(holding->grown, cost);
    holding->freed = add_capped(holding->freed, cost);
    if (charge->lazy)
        holding->lazy = sub_capped(holding->lazy, cost);
}

void holding_set_live(struct holding *holding, const struct budget_charge *charge, bool live)
{
    if (charge->lazy || charge->unmeasured)
        return;
    holding->resident = live ? add_capped(holding->resident, cost_of(charge))
                             : sub_capped(holding->resident, cost_of(charge));
}

void holding_measure(struct holding *holding, maybe_u64 used, bool after_load)
{
    holding->measured = used;
    holding->grown = 0;
    if (!used.known)
        return;

    holding->excess = sub_capped(used.value, holding->allocated);
    /* A refund comes just before the memory goes, so the excess may still include it. */
    if (after_load)
        holding->fixed = max_u64(holding->fixed, sub_capped(holding->excess, holding->freed));
    holding->fixed = min_u64(holding->fixed, sub_capped(used.value, holding->resident));
    holding->freed = 0;
}

void holding_end_context(struct holding *holding, maybe_u64 used)
{
    holding->opening = sub_capped(holding->opening, 1);
    if (used.known && holding->measured.known)
        holding->fixed += sub_capped(used.value, holding->measured.value + holding->grown);
    else
        holding->fixed = max_u64(holding->fixed, holding->estimate);
    holding_measure(holding, used, true);
}
