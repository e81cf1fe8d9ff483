/* A connection's replies that can be sent again as they are. Pollers repeat themselves. */
#pragma once

#include "daemon/server/buffer.h"

struct method;

/* A reply holds while the server's generation is this one, until that time. */
struct validity {
    uint64_t generation;
    uint64_t until_ms;
};

/* The last reply to one method. There is one for each, since a question may take several calls. */
struct repeat {
    const struct method *method;
    struct validity validity;
    struct buffer request;
    struct buffer reply;
    struct repeat *next;
};

/* The request is at the front of `input`. A user who is short of buffers keeps none. */
void repeats_put(struct repeat **repeats, const struct method *method, struct validity validity,
                 const struct buffer *input, size_t request_length, const char *reply,
                 size_t reply_length);

/* The reply, or NULL if there is none that still holds. */
const struct buffer *repeats_find(const struct repeat *repeats, const struct buffer *input,
                                  size_t request_length, uint64_t generation, uint64_t now_ms);

void repeats_free(struct repeat *repeats);
