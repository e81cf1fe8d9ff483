#include "client/lib/api/rows.h"

#include <stdlib.h>

struct rows {
    struct raw_reply raw;
    struct row rows[]; /* and after them, their records */
};

bool rows_new(struct row **first, const void *records, size_t size, size_t count,
              struct raw_reply *raw, struct fault *fault)
{
    struct rows *list =
        count > 0 ? malloc(sizeof(*list) + count * (sizeof(struct row) + size)) : NULL;

    *first = NULL;
    if (!list) {
        raw_reply_free(raw);
        return count == 0 || fail_no_memory(fault);
    }
    const char *copies = memcpy(&list->rows[count], records, count * size);

    list->raw = *raw;
    *raw = (struct raw_reply){0};
    for (size_t i = 0; i < count; i++)
        list->rows[i] = (struct row){.record = copies + i * size, .last = i + 1 == count};
    *first = list->rows;
    return true;
}

void rows_free(void *first)
{
    if (!first)
        return;

    struct rows *list = (struct rows *)((char *)first - offsetof(struct rows, rows));
    raw_reply_free(&list->raw);
    free(list);
}

const void *row_next(const void *row)
{
    const struct row *self = row;

    return self->last ? NULL : self + 1;
}
