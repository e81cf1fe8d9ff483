#include "daemon/ledger/pool.h"

/* With NULL, the last. */
static struct holding *before(const struct pool *pool, const struct holding *holding)
{
    if (holding == pool->holdings)
        return NULL;
    return holding ? holding->prev : pool->holdings->prev;
}

void pool_hold(struct pool *pool, struct holding *holding, uint64_t size)
{
    if (holding->size == size)
        return;
    if (size == 0) {
        DL_DELETE(pool->holdings, holding);
    } else if (holding->size == 0) {
        struct holding *earlier = before(pool, NULL);

        while (earlier && earlier->arrival > holding->arrival)
            earlier = before(pool, earlier);
        DL_APPEND_ELEM(pool->holdings, earlier, holding);
    }
    holding->size = size;
    pool->cursor = NULL;
    pool->after_cursor = 0;
}

uint64_t pool_held_after(struct pool *pool, uint64_t arrival)
{
    for (struct holding *each; (each = before(pool, pool->cursor)) && each->arrival > arrival;) {
        pool->cursor = each;
        pool->after_cursor += each->size;
    }
    for (; pool->cursor && pool->cursor->arrival <= arrival; pool->cursor = pool->cursor->next)
        pool->after_cursor -= pool->cursor->size;
    return pool->after_cursor;
}
