#include "daemon/server/server.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/server/connection.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

#define ACCEPT_PAUSE_MS 100

static void refuse_client(int fd, const struct fault *fault)
{
    send_refusal(fd, fault);
    close(fd);
}

static void admit(struct server *server, int fd)
{
    struct peer peer;
    struct fault fault;

    if (!peer_identify(fd, &peer, &fault)) {
        refuse_client(fd, &fault);
    } else if (!quota_allows(server->quota, peer.user.uid, RESOURCE_CONNECTIONS, 1, &fault)) {
        server->on_refusal(server->context, peer.user.uid, &fault);
        refuse_client(fd, &fault);
        free(peer.user.groups.items);
    } else {
        connection_open(server, &peer);
    }
}

static void resume_accepting(uv_timer_t *timer);

/* After a slow request it goes on for as long, or a full backlog would move one place for each. */
static void accept_some(uv_poll_t *listening, int status, [[maybe_unused]] int events)
{
    struct server *server = listening->data;
    uint64_t end = uv_hrtime() + server->fair_queue.overrun_ns;
    int listener, fd;

    uv_fileno((uv_handle_t *)listening, &listener);
    while ((fd = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        admit(server, fd);
        if (uv_hrtime() >= end)
            break;
    }
    /* Out of descriptors or memory: the client stays in the backlog, and the loop must not spin. */
    if (status < 0 || (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)) {
        uv_poll_stop(listening);
        uv_timer_start(&server->accept_again, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

static void resume_accepting(uv_timer_t *timer)
{
    struct server *server = timer->data;

    uv_poll_start(&server->listening, UV_READABLE, accept_some);
}

/* Serves one request, or closes the connection if it is done. */
static void serve(struct fair_entry *entry)
{
    struct server_connection *connection = CONTAINER_OF(entry, struct server_connection, entry);

    if (connection->calling && connection->call.woken) {
        connection->call.woken = false;
        connection->call.resume(&connection->call);
    } else if (connection->output.length > 0) {
        /* A client that does not read its replies gets no more: that is the back-pressure. */
        return;
    } else if (!connection->calling && !connection->closing &&
               connection_find_request(connection)) {
        if (connection->frame.length > 0)
            call_begin(connection);
        buffer_consume(&connection->input, connection->frame.consumed);
        connection->frame.length = 0;
        if (connection->input.length > 0 || connection->input_ended || connection->hung_up)
            connection_schedule(connection);
    }
    if (connection->calling && connection->hung_up) {
        call_end(&connection->call);
        connection_close(connection);
    } else if (!connection->calling && connection->closing && connection->output.length == 0) {
        connection_close(connection);
    } else {
        connection_watch(connection);
    }
}

void server_start(struct server *server, uv_loop_t *loop, int listener)
{
    /* Even dropping a client's descriptor can block, as a lingering TCP socket's does. */
    setsockopt(listener, SOL_SOCKET, SO_PASSRIGHTS, &(int){false}, sizeof(int));
    in_flight_start(&server->in_flight, loop, server->quota);
    fair_queue_start(&server->fair_queue, loop, serve);
    uv_timer_init(loop, &server->accept_again);
    uv_poll_init(loop, &server->listening, listener);
    server->listening.data = server->accept_again.data = server;
    resume_accepting(&server->accept_again);
}
