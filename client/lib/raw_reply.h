/* A reply from the daemon, decoded. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* Keeps a decoded reply alive. A zeroed one is empty. */
struct raw_reply {
    struct json_object *message;
    bool continues; /* more replies follow */
    int fds[2];     /* descriptors that came with it; to keep one, set its place to -1 */
    size_t n_fds;
};

/* Fills `reply` and `raw` from a message. The caller frees `raw` in any case. */
bool raw_reply_decode(struct raw_reply *raw, const char *text, size_t length,
                      const struct codec_type *type, void *reply, struct fault *fault);

/* The reply's parameters as they came. Not for use across threads. */
struct json_object *raw_reply_parameters(const struct raw_reply *raw);

void raw_reply_close_fds(struct raw_reply *raw);

/* Leaves it empty. */
void raw_reply_free(struct raw_reply *raw);

bool fail_no_memory(struct fault *fault);
