/*
 * Calls to the daemon, for everything in client/. A link is safe to use from several threads and
 * across fork, takes no lock, and reconnects after a restart of the daemon.
 */
#pragma once

#include "client/lib/connection.h"

#define SOCKET_VARIABLE "GPUMEM_SOCKET"

/* The daemon may hold a query for 2 s while it probes, and for 3 s more if its sampler hangs. */
#define LINK_TIMEOUT_MS 10000

struct link;

/* $GPUMEM_SOCKET, else the system's socket. */
const char *link_default_path(void);

/* A NULL path means the default one. It connects later. NULL: no memory. */
struct link *link_new(const char *path);
void link_free(struct link *link);

/* Another link to the same daemon, with the same timeout. NULL: no memory. */
struct link *link_copy(const struct link *link);

const char *link_path(const struct link *link);

/* Reserve gets its wait_ms on top of this; Rescan and Verify get what they need. */
void link_set_timeout(struct link *link, uint64_t milliseconds);

/*
 * `reply` is the struct that the method returns. On failure `answer` is left empty. A call that a
 * restart cuts off is sent again where that is safe; for that, Reserve is given a token.
 */
bool link_call(struct link *link, const struct method *method, const void *request, void *reply,
               struct answer *answer, struct fault *fault);

/* Makes a call with "more" on a connection of its own, which the caller reads and closes. */
struct connection *link_stream(struct link *link, const struct method *method, const void *request,
                               struct fault *fault);

/* When the reply to a call that is made now will be overdue. */
uint64_t link_deadline(const struct link *link, const struct method *method);

/* Random hexadecimal digits. */
#define TOKEN_SIZE 33
bool make_token(char token[TOKEN_SIZE], struct fault *fault);
