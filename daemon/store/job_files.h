/*
 * A job's limits and counters files. The daemon maps neither, so nothing that
 * happens to them can make it fault.
 */
#pragma once

#include "proto/fault.h"
#include "proto/job_counters.h"

/* Jobs can fill the usual one's file system, which must not keep other jobs from starting. */
struct job_folders {
    int usual;
    int spare;
};

struct job_files {
    int folder;
    int limits_fd;
    int counters_fd;
    bool are_new; /* no earlier ones were found, or none that were in use */
    size_t n_slots;
    struct books *books[JOB_SLOTS]; /* for each slot's name */
    struct job_limits written;
};

/* Opens the files that the job had before a restart, or makes new ones. */
bool job_files_open(struct job_files *files, struct job_folders folders, const char *id,
                    struct fault *fault);

/* Tells the job that it is over, and removes the files. */
void job_files_end(struct job_files *files, const char *id);

void job_files_remove(const struct job_files *files, const char *id);

/* Copies a slot's figures from `written` to the file. */
void job_files_publish_slot(struct job_files *files, size_t slot);

/* Copies all of it, and makes the job's processes attach again. */
void job_files_outdate(struct job_files *files);

/* New descriptors for one process: the limits to read, and the counters to write. */
bool job_files_share(struct job_files *files, int fds[2], struct fault *fault);

/* See counters_read(). */
bool job_files_read_counters(struct job_files *files, clock_t patience, uint64_t signature,
                             uint64_t charged[JOB_SLOTS]);
