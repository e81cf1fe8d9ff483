#include "client/lib/question.h"

#include <json.h>
#include <stdlib.h>

#include "proto/message.h"

struct question {
    const struct method *method;
    bool more;
    struct json_object *message; /* which owns the text and the request's strings */
    const char *text;
    size_t length;
    max_align_t request[];
};

void question_free(struct question *question)
{
    if (question)
        json_object_put(question->message);
    free(question);
}

static struct question *question_new(const struct method *method, const void *request, bool more)
{
    struct question *question = malloc(sizeof(*question) + method->request->size);

    if (!question)
        return NULL;
    *question = (struct question){method, more, message_new_call(method, request, more), NULL, 0};
    question->text = message_print(question->message, &question->length);
    if (question->text &&
        !codec_decode(method->request, json_object_object_get(question->message, "parameters"),
                      question->request))
        return question;
    question_free(question);
    return NULL;
}

static bool same_string(const char *a, const char *b)
{
    return a == b || same_text(a, b);
}

static bool same_strings(const string_list *a, const string_list *b)
{
    if (!a->items != !b->items || a->count != b->count)
        return false;
    for (size_t i = 0; a->items && i < a->count; i++)
        if (!same_string(a->items[i], b->items[i]))
            return false;
    return true;
}

static bool same_figure(const maybe_u64 *a, const maybe_u64 *b)
{
    return a->known == b->known && (!a->known || a->value == b->value);
}

/* Kinds that no request has count as different. */
static bool same_value(enum codec_kind kind, const void *a, const void *b)
{
    switch (kind) {
    case CODEC_STRING:
        return same_string(*(const char *const *)a, *(const char *const *)b);
    case CODEC_STRINGS:
        return same_strings(a, b);
    case CODEC_INT:
        return *(const uint64_t *)a == *(const uint64_t *)b;
    case CODEC_MAYBE_INT:
        return same_figure(a, b);
    case CODEC_BOOL:
        return *(const bool *)a == *(const bool *)b;
    default:
        return false;
    }
}

static bool asks_the_same(const struct question *last, const struct method *method,
                          const void *request, bool more)
{
    if (!last || last->method != method || last->more != more)
        return false;
    for (const struct codec_field *field = method->request->fields; field->name; field++)
        if (!same_value(field->kind, (const char *)last->request + field->offset,
                        (const char *)request + field->offset))
            return false;
    return true;
}

const char *question_print(struct question **last, const struct method *method, const void *request,
                           bool more, size_t *length)
{
    if (!asks_the_same(*last, method, request, more)) {
        question_free(*last);
        *last = question_new(method, request, more);
    }
    if (!*last)
        return NULL;
    *length = (*last)->length;
    return (*last)->text;
}
