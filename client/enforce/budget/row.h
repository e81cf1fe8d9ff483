/*
 * One process's row in the job's counters file. Between processes it is exact and lock-free: one
 * that is stopped or killed at any instruction holds nobody up. Within a process, the caller holds
 * the lock.
 */
#pragma once

#include <sys/types.h>

#include "proto/fault.h"
#include "proto/job_counters.h"

struct row {
    struct counters *counters; /* nullptr while closed */
    size_t number;
    int fd;
    dev_t file_system;
    ino_t inode;
};

/* Claims a row. On success the row owns `fd`. */
bool row_open(struct row *row, int fd, struct fault *fault);

/* Says whose row it is, and that all which the process holds is posted in it. */
void row_sign(struct row *row, uint64_t signature);

/* See counters_owner. A closed row is passed over. */
void row_post_touched(struct row *row, uint64_t touched);

/* Lets go of the row, whose charges then count as a dead process's. Safe in a forked child. */
void row_close(struct row *row);

/* False once the program has closed it. The row stays, but the dead cannot be told. */
bool row_has_descriptor(const struct row *row);

bool row_is_deleted(const struct row *row);

/* Whether `fd` is the row's own file. If so, the row takes it over, and stays as it is. */
bool row_reopen(struct row *row, int fd);

/* Must come before any other use of the slot. */
bool row_open_column(struct row *row, size_t slot, struct fault *fault);

/* Charges `size` if the whole job then stays within `limit`. UINT64_MAX never refuses. */
bool row_take(struct row *row, size_t slot, uint64_t size, uint64_t limit);

void row_return(struct row *row, size_t slot, uint64_t size);

/* What the whole job has charged. */
uint64_t row_total(const struct row *row, size_t slot);

/* Refunds the dead. It makes a system call for each process that has a charge. */
void row_reap(struct row *row, size_t slot);
