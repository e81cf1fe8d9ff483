/*
 * Descriptors that were sent and not yet read. The kernel counts them against the daemon's own
 * limit, even after it has closed its end, so they stay charged to the user until they are gone.
 */
#pragma once

#include <uv.h>

#include "daemon/ledger/quota.h"
#include "daemon/server/peer.h"

/* Those on one socket. Its owner's pointer to it becomes NULL once they have been read. */
struct parcel;

struct parcels {
    struct quota *quota;
    struct parcel *unread;
    uv_timer_t sweep;
};

void parcels_start(struct parcels *parcels, uv_loop_t *loop, struct quota *quota);

/* Charges for one more reply with descriptors, which must then be sent at once. */
bool parcels_add(struct parcels *parcels, struct parcel **own, const struct peer *peer,
                 struct fault *fault);

/* To the client the socket is closed now; the descriptor is kept while its parcel is unread. */
void parcels_close_socket(struct parcels *parcels, struct parcel **own, int socket);
