#include "daemon/server/repeats.h"

/* They leave a user this much of its buffers, so they never cause a refusal. */
#define BUFFERS_KEPT_FREE (48 * MIB)

static void forget(struct repeat *repeat)
{
    buffer_clear(&repeat->request);
    buffer_clear(&repeat->reply);
}

static struct repeat *place_for(struct repeat **repeats, const struct method *method,
                                const struct buffer *input)
{
    struct repeat *repeat;

    LL_SEARCH_SCALAR(*repeats, repeat, method, method);
    if (!repeat) {
        repeat = xcalloc(1, sizeof(*repeat));
        repeat->method = method;
        repeat->request = repeat->reply = (struct buffer){.quota = input->quota, .uid = input->uid};
        LL_PREPEND(*repeats, repeat);
    }
    return repeat;
}

void repeats_put(struct repeat **repeats, const struct method *method, struct validity validity,
                 const struct buffer *input, size_t request_length, const char *reply,
                 size_t reply_length)
{
    struct repeat *repeat = place_for(repeats, method, input);
    struct fault fault;

    forget(repeat);
    if (!buffer_may_grow(input, BUFFERS_KEPT_FREE + request_length + reply_length, &fault))
        return;
    buffer_append(&repeat->request, buffer_bytes(input), request_length);
    buffer_append(&repeat->reply, reply, reply_length);
    repeat->validity = validity;
}

const struct buffer *repeats_find(const struct repeat *repeats, const struct buffer *input,
                                  size_t request_length, uint64_t generation, uint64_t now_ms)
{
    for (const struct repeat *repeat = repeats; repeat; repeat = repeat->next)
        if (repeat->request.length == request_length && repeat->validity.generation == generation &&
            now_ms < repeat->validity.until_ms &&
            memcmp(buffer_bytes(&repeat->request), buffer_bytes(input), request_length) == 0)
            return &repeat->reply;
    return NULL;
}

void repeats_free(struct repeat *repeats)
{
    for (struct repeat *next; repeats; repeats = next) {
        next = repeats->next;
        forget(repeats);
        free(repeats);
    }
}
