/* Behind every public result is a result: one record of a reply, in a list that keeps it alive. */
#pragma once

#include "client/lib/api/handle.h"

struct result {
    const void *record;
    bool last;
    /* For devices. */
    bool visible;
    const char *platform;
};

/*
 * A result for each of `count` records, or nullptr for none. It takes `raw` in any case. False: no
 * memory.
 */
bool results_new(struct result **first, const void *records, size_t size, size_t count,
                 struct raw_reply *raw, struct fault *fault);

/* The same for a LIST_OF. */
#define RESULTS_NEW(first, list, raw, fault) \
    results_new(first, (list).items, sizeof(*(list).items), (list).count, raw, fault)

void results_free(void *first);
const void *result_next(const void *result);

static inline const void *result_record(const void *result)
{
    return ((const struct result *)result)->record;
}

/* How the public functions give a figure that may be unknown. */
static inline bool tell(maybe_u64 figure, uint64_t *place)
{
    if (figure.known && place)
        *place = figure.value;
    return figure.known;
}
