/*
 * Calls to the daemon, for everything in client/. A client is safe to use from several threads and
 * across fork, takes no lock, and reconnects after a restart of the daemon.
 */
#pragma once

#include "client/lib/connection.h"

#define SOCKET_VARIABLE "GPUMEM_SOCKET"

/* The daemon may hold a query for 2 s while it probes, and for 3 s more if its sampler hangs. */
#define CLIENT_TIMEOUT_MS 10000

struct client;

/* $GPUMEM_SOCKET, else the system's socket. */
const char *client_default_path(void);

/* A nullptr path means the default one. It connects later. nullptr: no memory. */
struct client *client_new(const char *path);
void client_free(struct client *client);

/* Another client of the same daemon, with the same timeout. nullptr: no memory. */
struct client *client_copy(const struct client *client);

const char *client_path(const struct client *client);

/* Reserve gets its wait_ms on top of this; Rescan and Verify get what they need. */
void client_set_timeout(struct client *client, uint64_t milliseconds);

/*
 * `reply` is the struct that the method returns. On failure `raw` is left empty. A call that a
 * restart cuts off is sent again where that is safe; for that, Reserve is given a token.
 */
bool client_call(struct client *client, const struct method *method, const void *request,
                 void *reply, struct raw_reply *raw, struct fault *fault);

/* Until every driver has answered. FAULT_NOT_READY if that takes longer than `wait_ms`. */
bool client_await_probes(struct client *client, uint64_t wait_ms, struct fault *fault);

/* Makes a call with "more" on a connection of its own, which the caller reads and closes. */
struct connection *client_stream(struct client *client, const struct method *method,
                                 const void *request, struct fault *fault);

/* When the reply to a call that is made now will be overdue. */
uint64_t client_deadline(const struct client *client, const struct method *method);

/* Random hexadecimal digits. */
#define TOKEN_SIZE 33
bool make_token(char token[TOKEN_SIZE], struct fault *fault);
