/* This process's place in a job: all that the budget asks of the daemon. The caller holds the lock.
 */
#pragma once

#include "client/enforce/budget/budget.h"
#include "client/enforce/budget/row.h"
#include "client/lib/client.h"

/* A zeroed one has joined nothing. */
struct attachment {
    const struct job_limits *limits; /* NULL until the job is joined */
    struct row row;
    uint64_t n_rows; /* rises when the row is replaced by an empty one */
    struct attach_reply terms;
    struct device_list *devices;
    struct fault trouble; /* why the last attempt to join failed */

    struct client *client;
    struct json_object *message; /* keeps the terms alive */
    bool uses[2];                /* by enum budget_api */
    bool settled;                /* the last attempt to join went all the way */
    bool has_waited;
    bool environment_checked;
    bool untouched;
    uint64_t quiet_until_ms;
    uint64_t measured_at_ms;
};

/* Joins, or joins again, on behalf of one more API. On failure the old terms stand. */
void attachment_attach(struct attachment *attachment, enum api api);

/* Joins again if that is needed, but seldom while the daemon is away. True if it tried. */
bool attachment_renew(struct attachment *attachment);

/* If the program has closed the tally, the next renewal fetches it again. Makes a system call. */
void attachment_check_descriptor(struct attachment *attachment);

/* The list stays valid for good. NULL until the job is joined. */
const struct devices_reply *attachment_devices(const struct attachment *attachment);

/* Asks for this process's measured use. If the daemon is away, `use` is empty. */
void attachment_measure(struct attachment *attachment, struct use_reply *use,
                        struct raw_reply *raw);

/* Reads a clock that needs no system call. */
bool attachment_measurement_is_old(const struct attachment *attachment);

/* For a forked child, which must join by itself. */
void attachment_leave(struct attachment *attachment);
