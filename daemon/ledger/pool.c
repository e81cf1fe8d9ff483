#include "daemon/ledger/pool.h"

void pool_hold(struct pool *pool, struct holding *holding, uint64_t size)
{
    if (holding->size == size)
        return;
    if (size == 0)
        DL_DELETE(pool->holdings, holding);
    else if (holding->size == 0)
        LIST_INSERT_BY(pool->holdings, holding, arrival, prev, next);
    holding->size = size;
    pool->cursor = nullptr;
    pool->after_cursor = 0;
}

uint64_t pool_held_after(struct pool *pool, uint64_t arrival)
{
    for (struct holding *each;
         (each = LIST_BEFORE(pool->holdings, pool->cursor, prev)) && each->arrival > arrival;) {
        pool->cursor = each;
        pool->after_cursor += each->size;
    }
    for (; pool->cursor && pool->cursor->arrival <= arrival; pool->cursor = pool->cursor->next)
        pool->after_cursor -= pool->cursor->size;
    return pool->after_cursor;
}
