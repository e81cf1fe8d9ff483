/*
 * A job's counters file: what each of its processes has charged. The daemon creates it, zeroed; the
 * job's processes map and write it. To the daemon it is untrusted input, read but never mapped.
 *
 * There is a column for each slot of the limits file and a row for each process. A process holds a
 * lock on the byte whose offset is its row's number, so a row with no lock is a dead process's.
 * Locks belong to the open file description: each process must be given one of its own.
 */
#pragma once

#include <time.h>

#include "proto/job_limits.h"

#define COUNTERS_ROWS 1024

/* Two running totals, which wrap; the charge is their difference. */
struct counters_cell {
    _Atomic uint64_t taken;
    _Atomic uint64_t returned;
    /* What `taken` becomes if this row wins an even or an odd turn. */
    _Atomic uint64_t bid[2];
};

struct counters_column {
    /* The number of the last turn times COUNTERS_ROWS, plus the row that won it. */
    alignas(64) _Atomic uint64_t turn;
    struct counters_cell cells[COUNTERS_ROWS];
};

struct counters_header {
    _Atomic uint32_t rows_used;
    _Atomic uint8_t column_used[JOB_SLOTS];
};

/* What a row's process says of itself. One of version 0.1.0 leaves it all 0. */
struct counters_owner {
    /* What Attach told it, once it has posted all that it held before. */
    _Atomic uint64_t signature;
    /* How much of its charges on CPU devices has memory behind it. It falls before that is freed.
     */
    _Atomic uint64_t touched;
};

/* Sparse: only the columns in use take space. */
struct counters {
    struct counters_header header;
    struct counters_column columns[JOB_SLOTS];
    struct counters_owner owners[COUNTERS_ROWS];
};

/* It names the process, and differs each time that it comes back, since old rows stay signed. */
uint64_t counters_signature(uint64_t pid, uint64_t n_attachments);

/* The pid in a signature. */
uint64_t counters_signer(uint64_t signature);

size_t counters_column_offset(size_t slot);

size_t counters_rows_used(const struct counters_header *header);

uint64_t counters_cell_charge(const struct counters_cell *cell);

/* Whether a description other than `fd`'s holds the row. In doubt, it does. */
bool counters_row_lives(int fd, size_t row);

/*
 * Sums what living processes have charged in each slot: all of them, or with a `signature` those
 * that may be that process. Any file, however damaged, is safe to read, but the sums are the job's
 * own word: believe none above what the job was allowed. A job can make its locks slow to look at,
 * so rows that are left when `patience` is spent count as living. True if a living row has that
 * very signature.
 */
bool counters_read(int fd, clock_t patience, uint64_t signature, size_t n_slots,
                   uint64_t charged[JOB_SLOTS]);

/* Sums what living processes have touched, on the same terms. */
uint64_t counters_read_touched(int fd, clock_t patience);
