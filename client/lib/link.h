/*
 * Calls to the daemon, for everything in client/. A link is safe to use from several threads and
 * across fork, takes no lock, and reconnects after a restart of the daemon.
 */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

struct link;

/* Keeps a decoded reply alive. A zeroed one is empty. */
struct answer {
    struct json_object *message;
    int fds[2]; /* descriptors that came with it; to keep one, set its place to -1 */
    size_t n_fds;
};

/* A NULL path means $GPUMEM_SOCKET, else the default. Connects at the first call. NULL: no memory.
 */
struct link *link_new(const char *path);
void link_free(struct link *link);

/* `reply` is the struct that the method returns. On failure `answer` is left empty. */
bool link_call(struct link *link, const struct method *method, const void *request, void *reply,
               struct answer *answer, struct fault *fault);

void answer_free(struct answer *answer);
