/*
 * Serves waiting work one piece at a time, going round the users and then round each user's
 * connections, so that a flood delays nobody else by more than one request.
 */
#pragma once

#include <uv.h>

#include "daemon/base/hash.h"

/* One connection's place in the queue. */
struct fair_entry {
    struct fair_user *user;
    bool queued;
    struct fair_entry *prev, *next;
};

struct fair_queue {
    void (*serve)(struct fair_entry *entry);
    struct fair_user *users; /* by uid */
    struct fair_user *ready;
    struct fair_user *resting;
    uint64_t overrun_ns; /* how much longer than planned the last slice of serving took */
    uv_check_t after_poll;
    uv_idle_t keep_polling;
    uv_timer_t end_of_rest;
};

void fair_queue_start(struct fair_queue *fair_queue, uv_loop_t *loop,
                      void (*serve)(struct fair_entry *entry));
void fair_queue_add(struct fair_queue *fair_queue, struct fair_entry *entry, uint64_t uid);
void fair_queue_remove(struct fair_queue *fair_queue, struct fair_entry *entry);

/* `serve` is called later, from the loop, never from here. */
void fair_queue_schedule(struct fair_queue *fair_queue, struct fair_entry *entry);
