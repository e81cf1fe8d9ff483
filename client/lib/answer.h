/* A reply from the daemon, decoded. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* Keeps a decoded reply alive. A zeroed one is empty. */
struct answer {
    struct json_object *message;
    bool continues; /* more replies follow */
    int fds[2];     /* descriptors that came with it; to keep one, set its place to -1 */
    size_t n_fds;
};

/* Fills `reply` and `answer` from a message. The caller frees `answer` in any case. */
bool answer_decode(struct answer *answer, const char *text, size_t length,
                   const struct codec_type *type, void *reply, struct fault *fault);

/* The reply's parameters as they came. Not for use across threads. */
struct json_object *answer_parameters(const struct answer *answer);

/* Leaves it empty. */
void answer_free(struct answer *answer);

bool fail_no_memory(struct fault *fault);
