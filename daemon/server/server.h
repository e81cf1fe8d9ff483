/* Accepts clients, and hands their requests on as calls. */
#pragma once

#include "daemon/ledger/quota.h"
#include "daemon/server/call.h"
#include "daemon/server/fair_queue.h"
#include "daemon/server/in_flight.h"

struct server {
    struct quota *quota;
    void (*before_request)(void *context);
    void (*on_call)(struct call *call);
    void (*on_refusal)(void *context, uint64_t uid, const struct fault *fault);
    void *context;

    struct server_connection *connections;
    struct fair_queue fair_queue;
    struct in_flight in_flight;
    uv_poll_t listening;
    uv_timer_t accept_again;
};

/* The members before `connections` are set. */
void server_start(struct server *server, uv_loop_t *loop, int listener);
