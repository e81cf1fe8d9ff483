/*
 * Limits depend on what the daemon cannot see: the devices that the process sees, and whether it
 * has the environment that they need. A handle remembers both, so that a query is one call.
 */
#pragma once

#include "client/lib/api/handle.h"

struct view {
    struct visibility visibility; /* empty as long as no device needs a variable */
    bool untouched;
    pid_t joined;       /* the process that need not join $GPUMEM_RESERVATION again */
    uint64_t heap_size; /* the last one told */
};

/*
 * Asks for the limits as they hold for this process, and completes `request` to say so. On success
 * `request` points into the view, which the caller gives back.
 */
struct view *view_get_limits(gpumem *service, struct limits_request *request,
                             struct limits_reply *reply, struct raw_reply *raw,
                             struct fault *fault);

void view_give_back(gpumem *service, struct view *view);
void view_forget(gpumem *service);
