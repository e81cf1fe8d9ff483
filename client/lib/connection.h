/* One socket to the daemon, for one thread at a time. Losing it gives FAULT_NO_DAEMON. */
#pragma once

#include "client/lib/deadline.h"
#include "client/lib/raw_reply.h"

struct connection;

struct connection *connection_open(const char *path, uint64_t deadline, struct fault *fault);

/* Leaves the descriptor alone if the program has closed it: the number may be in new use. */
void connection_close(struct connection *connection);

/* False in a child of the process that connected, or if the program closed the descriptor. */
bool connection_is_ours(const struct connection *connection);

int connection_fd(const struct connection *connection);

/* `more` asks for a stream of replies. On failure the daemon has not got a whole call. */
bool connection_send(struct connection *connection, const struct method *method,
                     const void *request, bool more, uint64_t deadline, struct fault *fault);

/*
 * Takes the next reply; with a deadline that has passed, only one that has arrived. After
 * FAULT_TIMED_OUT it may be called again. On failure `raw` is left empty.
 */
bool connection_receive(struct connection *connection, const struct method *method, void *reply,
                        struct raw_reply *raw, uint64_t deadline, struct fault *fault);
