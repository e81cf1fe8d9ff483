#include "client/lib/watcher.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define RETRY_MS 250

struct watcher {
    int epoll; /* holds the timer, and the stream if there is one */
    int timer;
    pid_t owner;
    struct client *client;
    char *device;
    struct connection *stream;
    uint64_t first_reply_due; /* DEADLINE_NEVER once it has come */
    enum fault_kind reported;
};

static bool fail_system(struct fault *fault)
{
    return fail(fault, FAULT_SYSTEM_FAILURE, "cannot set up a watch: %s", strerror(errno));
}

static bool poll_also(const struct watcher *watcher, int fd)
{
    return epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {}}) == 0;
}

/* 0 stops it. Either way, it is no longer readable. */
static void set_timer(const struct watcher *watcher, long milliseconds)
{
    struct itimerspec when = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000000}};

    timerfd_settime(watcher->timer, 0, &when, nullptr);
}

static bool subscribe(struct watcher *watcher, struct fault *fault)
{
    struct device_request request = {watcher->device};

    watcher->stream = client_stream(watcher->client, &method_get_capacity, &request, fault);
    watcher->first_reply_due = client_deadline(watcher->client, &method_get_capacity);
    return watcher->stream &&
           (poll_also(watcher, connection_fd(watcher->stream)) || fail_system(fault));
}

static void unsubscribe(struct watcher *watcher)
{
    /* Closing is not enough where a forked child holds the socket too. */
    if (watcher->stream)
        epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, connection_fd(watcher->stream), nullptr);
    connection_close(watcher->stream);
    watcher->stream = nullptr;
}

static bool set_up(struct watcher *watcher, const struct client *client, const char *device,
                   struct fault *fault)
{
    watcher->owner = getpid();
    watcher->epoll = epoll_create1(EPOLL_CLOEXEC);
    watcher->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (watcher->epoll < 0 || watcher->timer < 0 || !poll_also(watcher, watcher->timer))
        return fail_system(fault);
    watcher->client = client_copy(client);
    watcher->device = device ? strdup(device) : nullptr;
    if (!watcher->client || (device && !watcher->device))
        return fail_no_memory(fault);
    set_timer(watcher, RETRY_MS);
    return subscribe(watcher, fault);
}

struct watcher *watcher_new(const struct client *client, const char *device, struct fault *fault)
{
    struct watcher *watcher = calloc(1, sizeof(*watcher));

    if (watcher ? set_up(watcher, client, device, fault) : fail_no_memory(fault))
        return watcher;
    watcher_free(watcher);
    return nullptr;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    connection_close(watcher->stream);
    if (watcher->timer >= 0)
        close(watcher->timer);
    if (watcher->epoll >= 0)
        close(watcher->epoll);
    client_free(watcher->client);
    free(watcher->device);
    free(watcher);
}

int watcher_fd(const struct watcher *watcher)
{
    return watcher->epoll;
}

/* Takes all that has come, since poll cannot see what waits in the connection's buffer. */
static bool drain(struct watcher *watcher, struct capacity_reply *reply, struct raw_reply *newest,
                  struct fault *fault)
{
    struct raw_reply next;

    while (connection_receive(watcher->stream, &method_get_capacity, reply, &next, 0, fault)) {
        raw_reply_free(newest);
        *newest = next;
        watcher->first_reply_due = DEADLINE_NEVER;
    }
    return fault->kind == FAULT_TIMED_OUT && deadline_left(watcher->first_reply_due) > 0;
}

enum watcher_event watcher_read(struct watcher *watcher, struct capacity_reply *reply,
                                struct raw_reply *raw, struct fault *fault)
{
    *raw = (struct raw_reply){};
    if (watcher->owner != getpid()) {
        fail(fault, FAULT_INVALID_PARAMETER, "a watch serves only the process that made it");
        return WATCHER_FAULT;
    }

    bool following =
        (watcher->stream || subscribe(watcher, fault)) && drain(watcher, reply, raw, fault);
    set_timer(watcher, following && watcher->first_reply_due == DEADLINE_NEVER ? 0 : RETRY_MS);
    if (following && !raw->message)
        return WATCHER_NOTHING;
    if (following) {
        watcher->reported = FAULT_NONE;
        return WATCHER_CHANGE;
    }
    raw_reply_free(raw);
    unsubscribe(watcher);
    if (watcher->reported == fault->kind)
        return WATCHER_NOTHING;
    watcher->reported = fault->kind;
    return WATCHER_FAULT;
}
