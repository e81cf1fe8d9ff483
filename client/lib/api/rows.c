#include "client/lib/api/rows.h"

#include <stdlib.h>

struct rows {
    struct answer answer;
    struct row rows[]; /* and after them, their records */
};

bool rows_new(struct row **first, const void *records, size_t size, size_t count,
              struct answer *answer, struct fault *fault)
{
    struct rows *list =
        count > 0 ? malloc(sizeof(*list) + count * (sizeof(struct row) + size)) : NULL;

    *first = NULL;
    if (!list) {
        answer_free(answer);
        return count == 0 || fail_no_memory(fault);
    }
    const char *copies = memcpy(&list->rows[count], records, count * size);

    list->answer = *answer;
    *answer = (struct answer){0};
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
    answer_free(&list->answer);
    free(list);
}

const void *row_next(const void *row)
{
    const struct row *self = row;

    return self->last ? NULL : self + 1;
}
