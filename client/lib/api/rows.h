/* Behind every public result is a row: one record of a reply, in a list that keeps it alive. */
#pragma once

#include "client/lib/api/handle.h"

struct row {
    const void *record;
    bool last;
    /* For devices. */
    bool visible;
    const char *platform;
};

/*
 * A row for each of `count` records, or NULL for none. It takes `raw` in any case. False: no
 * memory.
 */
bool rows_new(struct row **first, const void *records, size_t size, size_t count,
              struct raw_reply *raw, struct fault *fault);

/* The same for a LIST_OF. */
#define ROWS_NEW(first, list, raw, fault) \
    rows_new(first, (list).items, sizeof(*(list).items), (list).count, raw, fault)

void rows_free(void *first);
const void *row_next(const void *row);

static inline const void *row_record(const void *row)
{
    return ((const struct row *)row)->record;
}

/* How the public functions give a figure that may be unknown. */
static inline bool tell(maybe_u64 figure, uint64_t *place)
{
    if (figure.known && place)
        *place = figure.value;
    return figure.known;
}
