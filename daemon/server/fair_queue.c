#include "daemon/server/fair_queue.h"

#define NS_PER_MS UINT64_C(1000000)

/* How long to serve before looking for new input. */
#define SLICE_NS 20000

struct fair_user {
    uint64_t uid;
    size_t n_references; /* its connections, and whoever is serving it */
    struct fair_entry *waiting;
    struct fair_user **list; /* the ready or the resting ones, or nullptr */
    uint64_t rests_until_ms;
    struct fair_user *prev, *next;
    UT_hash_handle hh;
};

static void move_user(struct fair_user *user, struct fair_user **list)
{
    if (user->list) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
        DL_DELETE(*user->list, user);
    user->list = list;
    if (list)
        DL_APPEND(*list, user);
}

static void release_user(struct fair_queue *fair_queue, struct fair_user *user)
{
    if (--user->n_references > 0)
        return;
    move_user(user, nullptr);
    HASH_DEL(fair_queue->users, user);
    free(user);
}

static void do_nothing(uv_idle_t *)
{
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
    struct fair_user *user, *next;

    DL_FOREACH_SAFE (fair_queue->resting, user, next)
        if (user->rests_until_ms <= uv_now(timer->loop))
            move_user(user, user->waiting ? &fair_queue->ready : nullptr);
    if (!fair_queue->resting)
        uv_timer_stop(timer);
    keep_awake_if_ready(fair_queue);
}

/* A user whose request took milliseconds leaves the loop to the others for as long again. */
static void requeue(struct fair_queue *fair_queue, struct fair_user *user, uint64_t spent_ms)
{
    if (spent_ms == 0 || HASH_COUNT(fair_queue->users) == 1) {
        move_user(user, user->waiting ? &fair_queue->ready : nullptr);
        return;
    }
    uv_update_time(fair_queue->end_of_rest.loop);
    user->rests_until_ms = uv_now(fair_queue->end_of_rest.loop) + spent_ms;
    move_user(user, &fair_queue->resting);
    uv_timer_start(&fair_queue->end_of_rest, wake_rested, 1, 1);
}

static void dequeue(struct fair_entry *entry)
{
    DL_DELETE(entry->user->waiting, entry);
    entry->queued = false;
}

static void serve_a_slice(uv_check_t *check)
{
    struct fair_queue *fair_queue = check->data;
    uint64_t now = fair_queue->ready ? uv_hrtime() : 0;
    uint64_t end = now + SLICE_NS;

    while (fair_queue->ready && now < end) {
        struct fair_user *user = fair_queue->ready;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a user leaves its list before it is freed */
        struct fair_entry *entry = user->waiting;
        uint64_t began = now;

        user->n_references++;
        if (entry) {
            dequeue(entry);
            fair_queue->serve(entry);
        }
        now = uv_hrtime();
        requeue(fair_queue, user, (now - began) / NS_PER_MS);
        release_user(fair_queue, user);
    }
    fair_queue->overrun_ns = sub_capped(now, end);
    keep_awake_if_ready(fair_queue);
}

void fair_queue_start(struct fair_queue *fair_queue, uv_loop_t *loop,
                      void (*serve)(struct fair_entry *entry))
{
    fair_queue->serve = serve;
    uv_check_init(loop, &fair_queue->after_poll);
    uv_idle_init(loop, &fair_queue->keep_polling);
    uv_timer_init(loop, &fair_queue->end_of_rest);
    fair_queue->after_poll.data = fair_queue->end_of_rest.data = fair_queue;
    uv_check_start(&fair_queue->after_poll, serve_a_slice);
}

void fair_queue_add(struct fair_queue *fair_queue, struct fair_entry *entry, uint64_t uid)
{
    HASH_FIND(hh, fair_queue->users, &uid, sizeof(uid), entry->user);
    if (!entry->user) {
        entry->user = xcalloc(1, sizeof(*entry->user));
        entry->user->uid = uid;
        HASH_ADD(hh, fair_queue->users, uid, sizeof(uid), entry->user);
    }
    entry->user->n_references++;
}

void fair_queue_remove(struct fair_queue *fair_queue, struct fair_entry *entry)
{
    if (entry->queued)
        dequeue(entry);
    release_user(fair_queue, entry->user);
}

void fair_queue_schedule(struct fair_queue *fair_queue, struct fair_entry *entry)
{
    if (entry->queued)
        return;
    entry->queued = true;
    DL_APPEND(entry->user->waiting, entry);
    if (!entry->user->list)
        move_user(entry->user, &fair_queue->ready);
    keep_awake_if_ready(fair_queue);
}
