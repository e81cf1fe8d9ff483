#include "daemon/helpers/verify/search.h"

static uint64_t whole_mebibytes(uint64_t size)
{
    return size / MIB * MIB;
}

uint64_t search_next(const struct search *search)
{
    uint64_t step = max_u64(whole_mebibytes(search->bound / 2048), MIB);

    if (!search->fails.known)
        return search->works < search->bound ? search->bound : 0;

    /* Most drivers stop just short of all that is free, or at what they report. */
    const uint64_t likely[] = {sub_capped(search->bound, 2 * step), search->reported,
                               add_capped(search->reported, step)};
    for (size_t i = 0; i < COUNT_OF(likely); i++)
        if (likely[i] > search->works && likely[i] < search->fails.value)
            return likely[i];

    uint64_t gap = search->fails.value - search->works;
    return gap > step ? search->works + max_u64(whole_mebibytes(gap / 2), MIB) : 0;
}

void search_record(struct search *search, uint64_t size, bool passed)
{
    if (passed)
        search->works = size;
    else
        search->fails = known(size);
}
