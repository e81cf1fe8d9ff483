/*
 * A job's allowance and tally files, in RUNTIME_DIR/jobs. The daemon maps neither, so nothing that
 * happens to them can make it fault.
 */
#pragma once

#include "proto/fault.h"
#include "proto/job_counters.h"

struct job_files {
    int limits_fd;
    int counters_fd;
    struct job_limits written;
    uint64_t most_allowed[JOB_SLOTS];
    /* What the job last said, believed only up to the most that it was ever allowed. */
    uint64_t charged[JOB_SLOTS];
};

/* Opens the files that the job had before a restart, or makes new ones. */
bool job_files_open(struct job_files *files, int directory, const char *id, struct fault *fault);

/* Tells the job that it is over, and removes the files. */
void job_files_end(struct job_files *files, int directory, const char *id);

/* The device's slot, which is made if `create` allows. -1 if there is none. */
int job_files_slot(struct job_files *files, const char *device, bool create);

void job_files_allow(struct job_files *files, int slot, uint64_t heap_size, uint64_t alloc_share,
                     enum limit_bound bound);

/* Makes the job's processes attach again. */
void job_files_outdate(struct job_files *files);

/* New descriptors for one process: the allowance to read, and the tally to write. */
bool job_files_share(struct job_files *files, int fds[2], struct fault *fault);

/* Renews `charged`. See counters_read for `patience`. */
void job_files_read_counters(struct job_files *files, clock_t patience);
