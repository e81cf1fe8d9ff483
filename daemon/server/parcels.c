#include "daemon/server/parcels.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define SWEEP_MS 100

struct parcel {
    struct parcel **owner; /* NULL once the socket is the parcel's to close */
    int socket;
    uint64_t uid;
    uint64_t replies;
    struct parcel *prev, *next;
};

/* Returns the parcel if it is still unread. */
static struct parcel *end_if_read(struct parcels *parcels, struct parcel *parcel)
{
    int unread;

    if (!parcel || (ioctl(parcel->socket, SIOCOUTQ, &unread) == 0 && unread > 0))
        return parcel;
    if (parcel->owner)
        *parcel->owner = NULL;
    else
        close(parcel->socket);
    quota_refund(parcels->quota, parcel->uid, RESOURCE_PARCELS, parcel->replies);
    DL_DELETE(parcels->unread, parcel);
    free(parcel);
    if (!parcels->unread)
        uv_timer_stop(&parcels->sweep);
    return NULL;
}

static void sweep(uv_timer_t *timer)
{
    struct parcels *parcels = timer->data;
    struct parcel *parcel, *next;

    DL_FOREACH_SAFE (parcels->unread, parcel, next)
        end_if_read(parcels, parcel);
}

void parcels_start(struct parcels *parcels, uv_loop_t *loop, struct quota *quota)
{
    parcels->quota = quota;
    uv_timer_init(loop, &parcels->sweep);
    parcels->sweep.data = parcels;
}

bool parcels_add(struct parcels *parcels, struct parcel **own, const struct peer *peer,
                 struct fault *fault)
{
    uint64_t uid = peer->person.uid;

    *own = end_if_read(parcels, *own);
    if (!quota_allows(parcels->quota, uid, RESOURCE_PARCELS, 1, fault))
        return false;
    if (!parcels->unread)
        uv_timer_start(&parcels->sweep, sweep, SWEEP_MS, SWEEP_MS);
    if (!*own) {
        *own = xcalloc(1, sizeof(**own));
        **own = (struct parcel){.owner = own, .socket = peer->socket, .uid = uid};
        DL_APPEND(parcels->unread, *own);
    }
    (*own)->replies++;
    quota_charge(parcels->quota, uid, RESOURCE_PARCELS, 1);
    return true;
}

void parcels_close_socket(struct parcels *parcels, struct parcel **own, int socket)
{
    if (!end_if_read(parcels, *own)) {
        close(socket);
        return;
    }
    (*own)->owner = NULL;
    shutdown(socket, SHUT_RDWR);
}
