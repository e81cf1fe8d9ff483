/* Chooses which size to try next, to find the largest that works in few trials. */
#pragma once

#include "proto/basics.h"

struct search {
    uint64_t bound;    /* try nothing above it */
    uint64_t reported; /* what the driver says: a likely answer */
    uint64_t works;    /* the largest size that has passed */
    maybe_u64 fails;   /* the least that has not */
};

/* 0 once the answer is known to within a 2048th of the bound, or a MiB. */
uint64_t search_next(const struct search *search);

void search_record(struct search *search, uint64_t size, bool passed);
