#include "daemon/server/connection.h"

#include <errno.h>
#include <json.h>
#include <sys/socket.h>
#include <unistd.h>

/* Reading stops while this much waits behind a whole request. */
#define READ_AHEAD 1024
#define READ_SIZE 8192

static void on_event(uv_poll_t *poll, int status, int events);

void connection_schedule(struct server_connection *connection)
{
    fair_queue_schedule(&connection->server->fair_queue, &connection->entry);
}

void connection_watch(struct server_connection *connection)
{
    bool reading = !connection->input_ended && !connection->closing &&
                   (connection->starved || connection->input.length < READ_AHEAD);
    /* libuv reports a hang-up as each event that is asked for, so this one stands for it. */
    int events = connection->hung_up ? 0
                                     : UV_PRIORITIZED | (reading ? UV_READABLE : 0) |
                                           (connection->output.length > 0 ? UV_WRITABLE : 0);

    if (events != connection->watched_events)
        uv_poll_start(&connection->poll, events, on_event);
    connection->watched_events = events;
}

static void give_up(struct server_connection *connection)
{
    connection->hung_up = connection->closing = true;
    buffer_clear(&connection->output);
    connection_schedule(connection);
}

static void refuse(struct server_connection *connection, const struct fault *fault)
{
    connection->server->on_refusal(connection->server->context, connection->peer.user.uid, fault);
    give_up(connection);
}

void send_refusal(int socket, const struct fault *fault)
{
    size_t length;
    struct json_object *reply = must(fault_encode(fault));
    char *text = xasprintf("%s\n", (const char *)must((void *)message_print(reply, &length)));

    send(socket, text, length + 2, MSG_NOSIGNAL);
    free(text);
    json_object_put(reply);
}

/* Returns how much went. */
static size_t transmit(struct server_connection *connection, struct iovec *parts, size_t n_parts,
                       const int *fds)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(2 * sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = n_parts};

    if (fds) {
        memcpy(CMSG_DATA(&control.header), fds, 2 * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }

    ssize_t sent = sendmsg(connection->peer.socket, &message, MSG_NOSIGNAL);
    if (sent < 0 && (errno != EAGAIN || fds))
        give_up(connection);
    return sent < 0 ? 0 : (size_t)sent;
}

/* One reply may exceed the user's limit: other users' reservations decide how long a list is. */
static void keep_output(struct server_connection *connection, const char *text, size_t length)
{
    struct fault fault;

    if (!buffer_may_grow(&connection->output, 1, &fault)) {
        refuse(connection, &fault);
        return;
    }
    buffer_append(&connection->output, text, length);
    buffer_append(&connection->output, &connection->frame.ending, 1);
}

void connection_send(struct server_connection *connection, const char *text, size_t length,
                     const int *fds)
{
    struct iovec parts[] = {{(void *)text, length}, {&connection->frame.ending, 1}};
    size_t sent =
        connection->output.length > 0 ? 0 : transmit(connection, parts, COUNT_OF(parts), fds);

    if (sent <= length && !connection->hung_up)
        keep_output(connection, text + sent, length - sent);
    connection_watch(connection);
}

static void flush(struct server_connection *connection)
{
    struct iovec rest = {(void *)buffer_bytes(&connection->output), connection->output.length};

    buffer_consume(&connection->output, transmit(connection, &rest, 1, nullptr));
}

static void keep_input(struct server_connection *connection, const char *bytes, size_t length)
{
    struct fault fault;

    if (buffer_may_grow(&connection->input, length, &fault)) {
        buffer_append(&connection->input, bytes, length);
        return;
    }
    if (connection->output.length == 0)
        send_refusal(connection->peer.socket, &fault);
    refuse(connection, &fault);
}

/* A plain read drops any descriptors that the client passes. Returns whether more may be there. */
static bool receive(struct server_connection *connection)
{
    char bytes[READ_SIZE];
    ssize_t length = read(connection->peer.socket, bytes, sizeof(bytes));

    if (length > 0)
        keep_input(connection, bytes, (size_t)length);
    else if (length == 0 || errno != EAGAIN)
        connection->input_ended = true;
    connection->starved &= length <= 0;
    return length > 0;
}

static void on_event(uv_poll_t *poll, int status, int events)
{
    struct server_connection *connection = poll->data;

    /* What a client sent before it left is still served; see connection_find_request. */
    connection->hung_up |= status < 0 || (events & UV_PRIORITIZED);
    if (connection->hung_up)
        buffer_clear(&connection->output);
    if (events & UV_WRITABLE && connection->output.length > 0)
        flush(connection);
    if (events & UV_READABLE)
        receive(connection);
    connection_watch(connection);
    connection_schedule(connection);
}

static void free_connection(uv_handle_t *poll)
{
    struct server_connection *connection = poll->data;

    free(connection->peer.user.groups.items);
    free(connection);
}

void connection_close(struct server_connection *connection)
{
    struct server *server = connection->server;

    buffer_clear(&connection->input);
    buffer_clear(&connection->output);
    fair_queue_remove(&server->fair_queue, &connection->entry);
    DL_DELETE(server->connections, connection);
    quota_refund(server->quota, connection->peer.user.uid, RESOURCE_CONNECTIONS, 1);
    uv_close((uv_handle_t *)&connection->poll, free_connection);
    in_flight_close_socket(&server->in_flight, &connection->sent, connection->peer.socket);
}

bool connection_find_request(struct server_connection *connection)
{
    struct buffer *input = &connection->input;

    if (input->length > 0 && framing_next(&connection->framing, buffer_bytes(input), input->length,
                                          connection->input_ended, &connection->frame))
        return true;
    if (input->length > REQUEST_MOST) {
        /* Its end cannot be found without keeping it, so the refusal is the last reply. */
        connection->frame = (struct frame){input->length, input->length, '\0'};
        connection->closing = true;
        return true;
    }
    connection->starved = true;
    connection->closing = connection->input_ended;
    /* Nothing polls the socket after a hang-up, so the rest is fetched here. */
    if (connection->hung_up && !connection->input_ended) {
        connection->input_ended = !receive(connection);
        connection_schedule(connection);
    }
    return false;
}

void connection_open(struct server *server, const struct peer *peer)
{
    struct server_connection *connection = xcalloc(1, sizeof(*connection));
    struct buffer empty = {.quota = server->quota, .uid = peer->user.uid};

    connection->server = server;
    connection->peer = *peer;
    connection->input = connection->output = empty;
    if (uv_poll_init(server->listening.loop, &connection->poll, peer->socket) < 0) {
        close(peer->socket);
        free(peer->user.groups.items);
        free(connection);
        return;
    }
    connection->poll.data = connection;
    quota_charge(server->quota, peer->user.uid, RESOURCE_CONNECTIONS, 1);
    DL_APPEND(server->connections, connection);
    fair_queue_add(&server->fair_queue, &connection->entry, peer->user.uid);
    /* The request has usually arrived with the connection. */
    on_event(&connection->poll, 0, UV_READABLE);
}
