#include "daemon/server/fair_queue.h"

#define NS_PER_MS UINT64_C(1000000)

/* How long to serve before looking for new input. */
#define SLICE_NS 20000

struct line {
    uint64_t uid;
    size_t n_users; /* its connections, and whoever is serving it */
    struct turn *waiting;
    struct line **list; /* the ready or the resting ones, or NULL */
    uint64_t rests_until_ms;
    struct line *prev, *next;
    UT_hash_handle hh;
};

static void move_line(struct line *line, struct line **list)
{
    if (line->list) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
        DL_DELETE(*line->list, line);
    line->list = list;
    if (list)
        DL_APPEND(*list, line);
}

static void release_line(struct fair_queue *fair_queue, struct line *line)
{
    if (--line->n_users > 0)
        return;
    move_line(line, NULL);
    HASH_DEL(fair_queue->lines, line);
    free(line);
}

static void do_nothing(uv_idle_t *idle)
{
    (void)idle;
}

/* An active idle handle stops the loop from sleeping in poll. */
static void keep_awake_if_ready(struct fair_queue *fair_queue)
{
    if (fair_queue->ready)
        uv_idle_start(&fair_queue->keep_polling, do_nothing);
    else
        uv_idle_stop(&fair_queue->keep_polling);
}

static void wake_rested(uv_timer_t *timer)
{
    struct fair_queue *fair_queue = timer->data;
    struct line *line, *next;

    DL_FOREACH_SAFE (fair_queue->resting, line, next)
        if (line->rests_until_ms <= uv_now(timer->loop))
            move_line(line, line->waiting ? &fair_queue->ready : NULL);
    if (!fair_queue->resting)
        uv_timer_stop(timer);
    keep_awake_if_ready(fair_queue);
}

/* A user whose request took milliseconds leaves the loop to the others for as long again. */
static void requeue(struct fair_queue *fair_queue, struct line *line, uint64_t spent_ms)
{
    if (spent_ms == 0 || HASH_COUNT(fair_queue->lines) == 1) {
        move_line(line, line->waiting ? &fair_queue->ready : NULL);
        return;
    }
    uv_update_time(fair_queue->end_of_rest.loop);
    line->rests_until_ms = uv_now(fair_queue->end_of_rest.loop) + spent_ms;
    move_line(line, &fair_queue->resting);
    uv_timer_start(&fair_queue->end_of_rest, wake_rested, 1, 1);
}

static void leave_line(struct turn *turn)
{
    DL_DELETE(turn->line->waiting, turn);
    turn->queued = false;
}

static void serve_a_slice(uv_check_t *check)
{
    struct fair_queue *fair_queue = check->data;
    uint64_t now = fair_queue->ready ? uv_hrtime() : 0;
    uint64_t end = now + SLICE_NS;

    while (fair_queue->ready && now < end) {
        struct line *line = fair_queue->ready;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a line leaves its list before it is freed */
        struct turn *turn = line->waiting;
        uint64_t began = now;

        line->n_users++;
        if (turn) {
            leave_line(turn);
            fair_queue->serve(turn);
        }
        now = uv_hrtime();
        requeue(fair_queue, line, (now - began) / NS_PER_MS);
        release_line(fair_queue, line);
    }
    fair_queue->overrun_ns = sub_capped(now, end);
    keep_awake_if_ready(fair_queue);
}

void fair_queue_start(struct fair_queue *fair_queue, uv_loop_t *loop,
                      void (*serve)(struct turn *turn))
{
    fair_queue->serve = serve;
    uv_check_init(loop, &fair_queue->after_poll);
    uv_idle_init(loop, &fair_queue->keep_polling);
    uv_timer_init(loop, &fair_queue->end_of_rest);
    fair_queue->after_poll.data = fair_queue->end_of_rest.data = fair_queue;
    uv_check_start(&fair_queue->after_poll, serve_a_slice);
}

void turn_open(struct fair_queue *fair_queue, struct turn *turn, uint64_t uid)
{
    HASH_FIND(hh, fair_queue->lines, &uid, sizeof(uid), turn->line);
    if (!turn->line) {
        turn->line = xcalloc(1, sizeof(*turn->line));
        turn->line->uid = uid;
        HASH_ADD(hh, fair_queue->lines, uid, sizeof(uid), turn->line);
    }
    turn->line->n_users++;
}

void turn_close(struct fair_queue *fair_queue, struct turn *turn)
{
    if (turn->queued)
        leave_line(turn);
    release_line(fair_queue, turn->line);
}

void turn_request(struct fair_queue *fair_queue, struct turn *turn)
{
    if (turn->queued)
        return;
    turn->queued = true;
    DL_APPEND(turn->line->waiting, turn);
    if (!turn->line->list)
        move_line(turn->line, &fair_queue->ready);
    keep_awake_if_ready(fair_queue);
}
