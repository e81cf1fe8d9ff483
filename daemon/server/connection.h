/* One client's socket: what it has sent, what it has yet to read, and its call. */
#pragma once

#include "daemon/server/buffer.h"
#include "daemon/server/framing.h"
#include "daemon/server/server.h"

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct server_connection {
    struct server *server;
    struct peer peer;
    uv_poll_t poll;
    int watched_events;
    struct fair_entry entry;

    struct buffer input;
    struct framing framing;
    struct frame frame; /* the request at the front of the input, while it is being served */
    struct buffer output;
    struct sent_fds *sent; /* descriptors that the client may not have read yet */
    struct call call;

    bool calling;
    bool starved;     /* the input holds no whole request */
    bool input_ended; /* the client may still be reading */
    bool hung_up;
    bool closing; /* serve nothing more, and close once the output has gone */
    struct server_connection *prev, *next;
};

/* Takes over the peer's socket and groups. */
void connection_open(struct server *server, const struct peer *peer);

/* Its call has ended. */
void connection_close(struct server_connection *connection);

/* Has the server attend to it when the fair queue next comes to it. */
void connection_schedule(struct server_connection *connection);

/* Polls the socket for what the connection now waits for. */
void connection_watch(struct server_connection *connection);

/* Sets `frame` and returns true if the input holds a whole request. */
bool connection_find_request(struct server_connection *connection);

/* Sends `text` with the frame's ending, and with two descriptors unless `fds` is nullptr. */
void connection_send(struct server_connection *connection, const char *text, size_t length,
                     const int *fds);

/* Says why the socket is about to close, with an ending that suits either framing. */
void send_refusal(int socket, const struct fault *fault);
