/*
 * One process's row in the job's tally. Between processes it is exact and lock-free: one that is
 * stopped or killed at any instruction holds nobody up. Within a process, calls must take turns.
 */
#pragma once

#include <sys/types.h>

#include "proto/fault.h"
#include "proto/tally.h"

struct sheet {
    struct tally *tally; /* NULL while closed */
    size_t row;
    int fd;
    dev_t file_system;
    ino_t inode;
};

/* Claims a row. On success the sheet owns `fd`. */
bool sheet_open(struct sheet *sheet, int fd, struct fault *fault);

/* Lets go of the row, whose charges then count as a dead process's. Safe in a forked child. */
void sheet_close(struct sheet *sheet);

/* False once the program has closed it. The row stays, but the dead cannot be told. */
bool sheet_has_descriptor(const struct sheet *sheet);

/* If `fd` is the sheet's file, the sheet keeps its row, and keeps or closes `fd`. */
bool sheet_reopen(struct sheet *sheet, int fd);

/* Must come before any other use of the slot. */
bool sheet_open_column(struct sheet *sheet, size_t slot, struct fault *fault);

/* Charges `size` if the whole job then stays within `limit`. UINT64_MAX never refuses. */
bool sheet_take(struct sheet *sheet, size_t slot, uint64_t size, uint64_t limit);

void sheet_return(struct sheet *sheet, size_t slot, uint64_t size);

/* What the whole job has charged. */
uint64_t sheet_total(const struct sheet *sheet, size_t slot);

/* Refunds the dead. It makes a system call for each process that has a charge. */
void sheet_reap(struct sheet *sheet, size_t slot);
