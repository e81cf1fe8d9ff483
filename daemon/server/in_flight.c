#include "daemon/server/in_flight.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define SWEEP_MS 100

struct sent_fds {
    struct sent_fds **owner; /* nullptr once the connection has gone; then this closes the socket */
    int socket;
    uint64_t uid;
    uint64_t replies;
    struct sent_fds *prev, *next;
};

/* Returns `sent` if its descriptors are still unread. */
static struct sent_fds *end_if_read(struct in_flight *in_flight, struct sent_fds *sent)
{
    int unread;

    if (!sent || (ioctl(sent->socket, SIOCOUTQ, &unread) == 0 && unread > 0))
        return sent;
    if (sent->owner)
        *sent->owner = nullptr;
    else
        close(sent->socket);
    quota_refund(in_flight->quota, sent->uid, RESOURCE_IN_FLIGHT, sent->replies);
    DL_DELETE(in_flight->unread, sent);
    free(sent);
    if (!in_flight->unread)
        uv_timer_stop(&in_flight->sweep);
    return nullptr;
}

static void sweep(uv_timer_t *timer)
{
    struct in_flight *in_flight = timer->data;
    struct sent_fds *sent, *next;

    DL_FOREACH_SAFE (in_flight->unread, sent, next)
        end_if_read(in_flight, sent);
}

void in_flight_start(struct in_flight *in_flight, uv_loop_t *loop, struct quota *quota)
{
    in_flight->quota = quota;
    uv_timer_init(loop, &in_flight->sweep);
    in_flight->sweep.data = in_flight;
}

bool in_flight_add(struct in_flight *in_flight, struct sent_fds **own, const struct peer *peer,
                   struct fault *fault)
{
    uint64_t uid = peer->user.uid;

    *own = end_if_read(in_flight, *own);
    if (!quota_allows(in_flight->quota, uid, RESOURCE_IN_FLIGHT, 1, fault))
        return false;
    if (!in_flight->unread)
        uv_timer_start(&in_flight->sweep, sweep, SWEEP_MS, SWEEP_MS);
    if (!*own) {
        *own = xcalloc(1, sizeof(**own));
        **own = (struct sent_fds){.owner = own, .socket = peer->socket, .uid = uid};
        DL_APPEND(in_flight->unread, *own);
    }
    (*own)->replies++;
    quota_charge(in_flight->quota, uid, RESOURCE_IN_FLIGHT, 1);
    return true;
}

void in_flight_close_socket(struct in_flight *in_flight, struct sent_fds **own, int socket)
{
    if (!end_if_read(in_flight, *own)) {
        close(socket);
        return;
    }
    (*own)->owner = nullptr;
    shutdown(socket, SHUT_RDWR);
}
