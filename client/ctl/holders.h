/* The table of who holds what, which several commands print. */
#pragma once

#include "client/ctl/command.h"

/* Which rows to print. A zeroed one passes all. */
struct holder_filter {
    const char *device; /* an id */
    maybe_u64 uid;
};

bool holder_passes(const struct reservation_info *reservation, struct holder_filter filter);
bool any_holder_passes(const struct reservations_reply *reply, struct holder_filter filter);

/* One row for each grant. */
void print_holders(struct invocation *invocation, const struct reservations_reply *reply,
                   struct holder_filter filter);

/* Use beyond the grant. Unknown for a job that reserved nothing. */
maybe_u64 grant_overrun(const struct reservation_info *reservation, const struct grant_info *grant);
