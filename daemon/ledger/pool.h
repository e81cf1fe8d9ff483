/* Which part of a pool is held by those who arrived after a waiter. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Its arrival is set. With a size of 0 it leaves the pool. */
void pool_hold(struct pool *pool, struct holding *holding, uint64_t size);

/* Asked for rising arrivals, it walks the holdings only once. */
uint64_t pool_held_after(struct pool *pool, uint64_t arrival);
