/*
 * This process's place in a job: all that the budget asks of the daemon. The caller holds the lock,
 * which is let go during each call to the daemon, so anything may have changed afterwards.
 */
#pragma once

#include <pthread.h>

#include "client/enforce/budget/budget.h"
#include "client/enforce/budget/row.h"
#include "client/lib/client.h"

/* The one lock round all of the budget's state. */
extern pthread_mutex_t budget_lock;

/* A zeroed one has joined nothing. */
struct attachment {
    const struct job_limits *limits; /* nullptr until the job is joined */
    struct row row;
    struct row old_row; /* in the job that it has left, until its charges stand in the new one */
    bool moving;        /* the daemon has yet to hear that they do */
    uint64_t n_rows;    /* rises when the row is replaced by an empty one */
    struct attach_terms *terms;
    struct fault trouble; /* why the last call failed */
    bool forgotten;       /* the daemon knows no such job */

    void (*on_terms)(void); /* called as soon as there are new ones */
    struct client *client;
    bool uses[N_APIS];
    string_map variables; /* as the drivers read them */
    bool settled;         /* the last attempt to join went all the way */
    bool has_waited;      /* for a daemon that is still away */
    uint64_t quiet_until_ms;
    uint64_t measured_at_ms;
};

/* Callers keep pointers into the list of devices, so terms that had another list stay too. */
struct attach_terms {
    struct attach_reply reply;
    struct raw_reply raw;
    const struct devices_reply *table;
    struct attach_terms *older;
};

/* Joins, or joins again, on behalf of one more API. On failure the old terms stand. */
void attachment_add_api(struct attachment *attachment, enum api api);

/* Joins again if that is needed. Unless `urgent`, seldom while the daemon is away. */
void attachment_renew(struct attachment *attachment, bool urgent);

/* Asks for a limit of `size`, or with 0 only for the figures. The caller frees `raw`. */
bool attachment_extend(struct attachment *attachment, const char *device, uint64_t size,
                       struct extend_reply *reply, struct raw_reply *raw);

/* Asks for this process's measured use. If the daemon is away, `use` is empty. */
void attachment_measure(struct attachment *attachment, struct use_reply *use,
                        struct raw_reply *raw);

/* Reads a clock that needs no system call. */
bool attachment_measurement_is_old(const struct attachment *attachment);

/* For a forked child, which must join by itself. */
void attachment_leave(struct attachment *attachment);
