/*
 * One request, from its arrival to its last reply. A connection has one at a time, which keeps
 * pipelined replies in order. Ending a call never runs another, so any code may end any call.
 */
#pragma once

#include "daemon/server/peer.h"
#include "proto/message.h"

struct call {
    const struct peer *peer;
    struct call_envelope envelope;
    struct json_object *message;
    struct arena arena; /* freed when the call ends */

    /* For whoever serves it. */
    void *context;
    const struct method *method;
    const void *request;
    void *state;
    bool measured; /* it has waited for a sample */
    void (*resume)(struct call *call);
    void (*on_end)(struct call *call); /* however it ends, the client's leaving included */

    bool woken;
    uint64_t charged; /* for what its request holds while it waits */
    struct call **parked_in;
    struct call *prev, *next;
};

/* These end the call. `reply` is what its method returns. */
void call_reply(struct call *call, const void *reply);
void call_fail(struct call *call, const struct fault *fault);

/* Also passes the descriptors, and closes them. Fails the call if too many are still unread. */
void call_reply_with_fds(struct call *call, const void *reply, const int fds[2]);

/* A reply with more to come. False if it was dropped because the client is behind in reading. */
bool call_reply_more(struct call *call, const void *reply);

/* Puts the call last in a list of waiting calls, which it leaves when it ends; nullptr for none. */
void call_park(struct call *call, struct call **list);

/* Parks every call of one list in another, in order. */
void calls_move(struct call **from, struct call **to);

/*
 * Has `resume` called when the connection is next served, so that many calls cannot run in one go.
 */
void call_wake(struct call *call);

/* Empties the list, and wakes each call that was in it. */
void calls_resume(struct call **list);

/* For the server: parses the request that the connection has framed, and hands it on. */
struct server_connection;
void call_begin(struct server_connection *connection);

/* For the server: ends the call, with no further reply. */
void call_end(struct call *call);
