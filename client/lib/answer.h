/* A reply from the daemon, decoded. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* A reply's text and what it decodes to. It never changes, so threads may share it. */
struct decoded;

/* Keeps a decoded reply alive. A zeroed one is empty. */
struct answer {
    struct decoded *decoded;
    bool continues; /* more replies follow */
    int fds[2];     /* descriptors that came with it; to keep one, set its place to -1 */
    size_t n_fds;
};

/*
 * Fills `reply` and `answer` from a message. `*memo` remembers the last one: a repeated query
 * mostly gets the same bytes, and then needs no parsing.
 */
bool answer_decode(struct answer *answer, const char *text, size_t length,
                   const struct codec_type *type, void *reply, struct decoded **memo,
                   struct fault *fault);

/* The reply's struct, which lasts as long as the answer. */
const void *answer_record(const struct answer *answer);

/* The reply's parameters as they came. Not for use across threads. */
struct json_object *answer_parameters(const struct answer *answer);

/* Leaves it empty. */
void answer_free(struct answer *answer);

void decoded_unref(struct decoded *decoded);

bool fail_no_memory(struct fault *fault);
