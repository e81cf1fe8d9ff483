/*
 * A job's tally file: what each of its processes has charged. The daemon creates it, zeroed; the
 * job's processes map and write it. To the daemon it is untrusted input, read but never mapped.
 *
 * There is a column for each slot of the allowance and a row for each process. A process holds a
 * lock on the byte whose offset is its row's number, so a row with no lock is a dead process's.
 * Locks belong to the open file description: each process must be given one of its own.
 */
#pragma once

#include <time.h>

#include "proto/allowance.h"

#define TALLY_ROWS 1024

/* Two running totals, which wrap; the charge is their difference. */
struct tally_cell {
    _Atomic uint64_t taken;
    _Atomic uint64_t returned;
    /* What `taken` becomes if this row wins an even or an odd turn. */
    _Atomic uint64_t bid[2];
};

struct tally_column {
    /* The number of the last turn times TALLY_ROWS, plus the row that won it. */
    _Alignas(64) _Atomic uint64_t turn;
    struct tally_cell cells[TALLY_ROWS];
};

struct tally_header {
    _Atomic uint32_t rows_used;
    _Atomic uint8_t column_used[ALLOWANCE_SLOTS];
};

/* Sparse: only the columns in use take space. */
struct tally {
    struct tally_header header;
    struct tally_column columns[ALLOWANCE_SLOTS];
};

size_t tally_file_size(void);

size_t tally_column_offset(size_t slot);

size_t tally_rows_used(const struct tally_header *header);

uint64_t tally_cell_charge(const struct tally_cell *cell);

/* Whether a description other than `fd`'s holds the row. In doubt, it does. */
bool tally_row_lives(int fd, size_t row);

/*
 * Sums what living processes have charged in each slot. Any file, however damaged, is safe to read,
 * but the sums are the job's own word: believe none above what the job was allowed. A job can make
 * its locks slow to look at, so rows that are left when `patience` is spent count as living.
 */
void tally_read(int fd, clock_t patience, uint64_t charged[ALLOWANCE_SLOTS]);
