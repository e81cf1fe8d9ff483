/* The table of who holds what, which several commands print. */
#pragma once

#include "client/ctl/command.h"

/* Which rows to print. A zeroed one passes all. */
struct job_filter {
    const char *device; /* an id */
    maybe_u64 uid;
};

bool job_passes(const struct reservation_info *reservation, struct job_filter filter);
bool any_job_passes(const struct reservations_reply *reply, struct job_filter filter);

/* One row for each grant. */
void print_jobs(struct invocation *invocation, const struct reservations_reply *reply,
                struct job_filter filter);

/* Use beyond the grant. Unknown for a job that reserved nothing. */
maybe_u64 grant_overrun(const struct reservation_info *reservation, const struct grant_info *grant);
