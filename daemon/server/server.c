#include "daemon/server/server.h"

#include <errno.h>
#include <json.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/server/connection.h"

#define ACCEPT_PAUSE_MS 100

/* No request has shown its framing yet, so the reply ends in a way that suits both. */
static void turn_away(int fd, const struct fault *fault)
{
    size_t length;
    struct json_object *reply = must(fault_encode(fault));
    char *text = xasprintf("%s\n", (const char *)must((void *)message_print(reply, &length)));

    send(fd, text, length + 2, MSG_NOSIGNAL);
    close(fd);
    free(text);
    json_object_put(reply);
}

static void admit(struct server *server, int fd)
{
    struct peer peer;
    struct fault fault;

    if (!peer_identify(fd, &peer, &fault)) {
        turn_away(fd, &fault);
    } else if (!quota_allows(server->quota, peer.person.uid, RESOURCE_CONNECTIONS, 1, &fault)) {
        server->on_refusal(server->context, peer.person.uid, &fault);
        turn_away(fd, &fault);
        free(peer.person.groups.items);
    } else {
        connection_open(server, &peer);
    }
}

static void resume_accepting(uv_timer_t *timer);

static void accept_one(uv_poll_t *listening, int status, int events)
{
    struct server *server = listening->data;
    int listener;

    (void)events;
    uv_fileno((uv_handle_t *)listening, &listener);

    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        admit(server, fd);
    /* Out of descriptors or memory: the client stays in the backlog, and the loop must not spin. */
    if (status < 0 || (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)) {
        uv_poll_stop(listening);
        uv_timer_start(&server->accept_again, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

static void resume_accepting(uv_timer_t *timer)
{
    struct server *server = timer->data;

    uv_poll_start(&server->listening, UV_READABLE, accept_one);
}

void server_start(struct server *server, uv_loop_t *loop, int listener)
{
    turns_start(&server->turns, loop, connection_serve);
    uv_timer_init(loop, &server->accept_again);
    uv_poll_init(loop, &server->listening, listener);
    server->listening.data = server->accept_again.data = server;
    resume_accepting(&server->accept_again);
}
