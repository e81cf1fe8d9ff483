/* A helper process that speaks in lines, and that may hang or die at any time. */
#pragma once

#include <uv.h>

#include "proto/codec.h"

struct helper;

struct helper_owner {
    void (*on_line)(void *context, const char *line, size_t length);
    /* The helper is gone, and must not be used again. `why` reads well after "the helper". */
    void (*on_end)(void *context, const char *why);
    void *context;
};

/*
 * Starts the installed helper `arguments[0]` with the driver variables of one trial (see family.h).
 * A failure to start is reported through on_end, later, like any other.
 */
struct helper *helper_spawn(uv_loop_t *loop, const char *const *arguments, size_t trial,
                            struct helper_owner owner);

/* Talks to a helper that systemd starts on a socket. nullptr if nothing listens there. */
struct helper *helper_connect(uv_loop_t *loop, const char *path, struct helper_owner owner);

/* Ends the helper unless this is called again in time. */
void helper_set_deadline(struct helper *helper, uint64_t timeout_ms);

void helper_send(struct helper *helper, const struct codec_type *type, const void *record);

/* Kills it without waiting. No callback follows. Safe on nullptr, and from within on_line. */
void helper_stop(struct helper *helper);
