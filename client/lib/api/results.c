#include "client/lib/api/results.h"

#include <stdlib.h>

struct results {
    struct raw_reply raw;
    struct result results[]; /* and after them, their records */
};

bool results_new(struct result **first, const void *records, size_t size, size_t count,
                 struct raw_reply *raw, struct fault *fault)
{
    struct results *list =
        count > 0 ? malloc(sizeof(*list) + count * (sizeof(struct result) + size)) : nullptr;

    *first = nullptr;
    if (!list) {
        raw_reply_free(raw);
        return count == 0 || fail_no_memory(fault);
    }
    const char *copies = memcpy(&list->results[count], records, count * size);

    list->raw = *raw;
    *raw = (struct raw_reply){};
    for (size_t i = 0; i < count; i++)
        list->results[i] = (struct result){.record = copies + i * size, .last = i + 1 == count};
    *first = list->results;
    return true;
}

void results_free(void *first)
{
    if (!first)
        return;

    struct results *list = (struct results *)((char *)first - offsetof(struct results, results));
    raw_reply_free(&list->raw);
    free(list);
}

const void *result_next(const void *result)
{
    const struct result *self = result;

    return self->last ? nullptr : self + 1;
}
