/* Follows the daemon's stream of capacity through restarts, behind one pollable descriptor. */
#pragma once

#include "client/lib/client.h"

struct watcher;

enum watcher_event {
    WATCHER_NOTHING,
    WATCHER_CHANGE, /* `reply` and `raw` hold the newest figures */
    WATCHER_FAULT,  /* earlier figures are stale; it keeps trying, and says each cause once */
};

/*
 * A nullptr device means all. It does not keep `client`. The first change reported is the present
 * figures.
 */
struct watcher *watcher_new(const struct client *client, const char *device, struct fault *fault);
void watcher_free(struct watcher *watcher);

/* Readable when watcher_read has work to do. */
int watcher_fd(const struct watcher *watcher);

/* Does not block. */
enum watcher_event watcher_read(struct watcher *watcher, struct capacity_reply *reply,
                                struct raw_reply *raw, struct fault *fault);
