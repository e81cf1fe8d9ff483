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
    void (*resume)(struct call *call);
    void (*on_end)(struct call *call); /* however it ends, the client's leaving included */

    struct call **parked_in;
    struct call *prev, *next;
};

/* These end the call. `reply` is what its method returns. */
void call_reply(struct call *call, const void *reply);
void call_fail(struct call *call, const struct fault *fault);

/* Also passes the descriptors, and closes them. */
void call_reply_with_fds(struct call *call, const void *reply, const int fds[2]);

/* Also answers the same request again, until that time or the server's next generation. */
void call_reply_and_remember(struct call *call, const void *reply, uint64_t until_ms);

/* A reply with more to come. False if it was dropped because the client is behind in reading. */
bool call_reply_more(struct call *call, const void *reply);

/* Puts the call last in a list of waiting calls, which it leaves when it ends; NULL for none. */
void call_park(struct call *call, struct call **list);

/* Takes each call that is in the list now out of it, and resumes it. */
void calls_resume(struct call **list);
