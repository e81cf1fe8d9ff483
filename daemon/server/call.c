#include "daemon/server/call.h"

#include <errno.h>
#include <json.h>
#include <unistd.h>

#include "daemon/server/connection.h"

/* How much larger a valid request can be once parsed: a list of empty strings is the worst. */
#define PARSED_BYTES_PER_BYTE 32

static struct server_connection *connection_of(struct call *call)
{
    return CONTAINER_OF(call, struct server_connection, call);
}

void call_park(struct call *call, struct call **list)
{
    if (call->parked_in)
        DL_DELETE(*call->parked_in, call);
    call->parked_in = list;
    if (list)
        DL_APPEND(*list, call);
}

void calls_move(struct call **from, struct call **to)
{
    while (*from)
        call_park(*from, to);
}

void call_wake(struct call *call)
{
    call->woken = true;
    connection_schedule(connection_of(call));
}

void calls_resume(struct call **list)
{
    while (*list) {
        call_wake(*list);
        call_park(*list, nullptr);
    }
}

void call_end(struct call *call)
{
    struct server_connection *connection = connection_of(call);

    call_park(call, nullptr);
    if (call->on_end)
        call->on_end(call);
    json_object_put(call->message);
    arena_free(&call->arena);
    if (call->charged > 0)
        quota_refund(connection->server->quota, call->peer->user.uid, RESOURCE_BUFFERED_BYTES,
                     call->charged);
    connection->calling = false;
    /* A call that had to wait may have more requests, or the end of input, behind it. */
    if (connection->frame.length == 0)
        connection_schedule(connection);
}

/* Takes `message`. */
static void send_message(struct call *call, struct json_object *message, const int *fds)
{
    size_t length = 0;
    const char *text = must((void *)message_print(message, &length));

    if (!call->envelope.oneway)
        connection_send(connection_of(call), text, length, fds);
    json_object_put(message);
}

void call_reply(struct call *call, const void *reply)
{
    send_message(call, message_new_reply(call->method->reply, reply, false), nullptr);
    call_end(call);
}

void call_reply_with_fds(struct call *call, const void *reply, const int fds[2])
{
    struct server_connection *connection = connection_of(call);
    struct fault fault;

    if (in_flight_add(&connection->server->in_flight, &connection->sent, call->peer, &fault)) {
        send_message(call, message_new_reply(call->method->reply, reply, false), fds);
        call_end(call);
    } else {
        call_fail(call, &fault);
    }
    close(fds[0]);
    close(fds[1]);
}

bool call_reply_more(struct call *call, const void *reply)
{
    if (connection_of(call)->output.length > 0)
        return false;
    send_message(call, message_new_reply(call->method->reply, reply, true), nullptr);
    return true;
}

void call_fail(struct call *call, const struct fault *fault)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a call lies inside its connection */
    struct server *server = connection_of(call)->server;

    server->on_refusal(server->context, call->peer->user.uid, fault);
    send_message(call, fault_encode(fault), nullptr);
    call_end(call);
}

static bool parse(struct call *call, const char *text, size_t length, struct fault *fault)
{
    const char *why;

    if (length > REQUEST_MOST)
        return fail_limit(fault, "request size", "a request may have %u bytes at most",
                          (unsigned)REQUEST_MOST);
    call->message = message_parse(text, length, &why);
    if (!call->message)
        return fail(fault, errno == ENOMEM ? FAULT_SYSTEM_FAILURE : FAULT_INVALID_REQUEST, "%s",
                    why);
    return message_open_call(call->message, &call->envelope, fault);
}

static bool charge_for_waiting(struct server_connection *connection, struct fault *fault)
{
    struct quota *quota = connection->server->quota;
    uint64_t uid = connection->peer.user.uid;
    uint64_t bytes = (uint64_t)connection->frame.length * PARSED_BYTES_PER_BYTE;

    if (!quota_allows(quota, uid, RESOURCE_BUFFERED_BYTES, bytes, fault))
        return false;
    quota_charge(quota, uid, RESOURCE_BUFFERED_BYTES, bytes);
    connection->call.charged = bytes;
    return true;
}

void call_begin(struct server_connection *connection)
{
    struct server *server = connection->server;
    struct call *call = &connection->call;
    struct fault fault;

    server->before_request(server->context);
    *call = (struct call){.peer = &connection->peer, .context = server->context};
    connection->calling = true;
    if (!parse(call, buffer_bytes(&connection->input), connection->frame.length, &fault)) {
        call_fail(call, &fault);
        return;
    }
    server->on_call(call);
    if (connection->calling && !charge_for_waiting(connection, &fault))
        call_fail(call, &fault);
}
