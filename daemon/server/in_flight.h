/*
 * Descriptors that were sent and not yet read. The kernel counts them against the daemon's own
 * limit, even after it has closed its end, so they stay charged to the user until they are gone.
 */
#pragma once

#include <uv.h>

#include "daemon/ledger/quota.h"
#include "daemon/server/peer.h"

/* Those on one socket. Its owner's pointer to it becomes nullptr once they have been read. */
struct sent_fds;

struct in_flight {
    struct quota *quota;
    struct sent_fds *unread;
    uv_timer_t sweep;
};

void in_flight_start(struct in_flight *in_flight, uv_loop_t *loop, struct quota *quota);

/* Charges for one more reply with descriptors, which must then be sent at once. */
bool in_flight_add(struct in_flight *in_flight, struct sent_fds **own, const struct peer *peer,
                   struct fault *fault);

/* To the client the socket is closed now; our end is kept until nothing is unread. */
void in_flight_close_socket(struct in_flight *in_flight, struct sent_fds **own, int socket);
