/*
 * Serves waiting work one piece at a time, going round the users and then round each user's
 * connections, so that a flood delays nobody else by more than one request.
 */
#pragma once

#include <uv.h>

#include "daemon/base/hash.h"

/* One connection's place in line. */
struct turn {
    struct line *line;
    bool queued;
    struct turn *prev, *next;
};

struct fair_queue {
    void (*serve)(struct turn *turn);
    struct line *lines; /* by uid */
    struct line *ready;
    struct line *resting;
    uint64_t overrun_ns; /* how much longer than planned the last slice of serving took */
    uv_check_t after_poll;
    uv_idle_t keep_polling;
    uv_timer_t end_of_rest;
};

void fair_queue_start(struct fair_queue *fair_queue, uv_loop_t *loop,
                      void (*serve)(struct turn *turn));
void turn_open(struct fair_queue *fair_queue, struct turn *turn, uint64_t uid);
void turn_close(struct fair_queue *fair_queue, struct turn *turn);

/* `serve` is called later, from the loop, never from here. */
void turn_request(struct fair_queue *fair_queue, struct turn *turn);
