#include "proto/job_counters.h"

#include <fcntl.h>
#include <unistd.h>

#define ROWS_PER_LOOK_AT_CLOCK 8
/* Linux's PID_MAX_LIMIT. */
#define PID_LIMIT (UINT64_C(1) << 22)

size_t counters_column_offset(size_t slot)
{
    return offsetof(struct counters, columns) + slot * sizeof(struct counters_column);
}

size_t counters_rows_used(const struct counters_header *header)
{
    return min_u64(header->rows_used, COUNTERS_ROWS);
}

uint64_t counters_cell_charge(const struct counters_cell *cell)
{
    /* Read in this order, the difference is never negative. */
    uint64_t returned = cell->returned;

    return cell->taken - returned;
}

bool counters_row_lives(int fd, size_t row)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)row, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static uint64_t read_column(int fd, size_t slot, const bool lives[], size_t rows)
{
    struct counters_cell cells[COUNTERS_ROWS];
    size_t offset = counters_column_offset(slot) + offsetof(struct counters_column, cells);
    ssize_t length = pread(fd, cells, rows * sizeof(*cells), (off_t)offset);
    uint64_t sum = 0;

    for (size_t row = 0; length > 0 && row < min_u64(rows, (size_t)length / sizeof(*cells));
         row++) {
        uint64_t charge = counters_cell_charge(&cells[row]);

        /* The copy is not atomic: a refund may show without its charge, as a negative sum. */
        if (lives[row] && charge <= WIRE_INT_MAX)
            sum += charge;
    }
    return min_u64(sum, WIRE_INT_MAX);
}

uint64_t counters_signature(uint64_t pid, uint64_t n_attachments)
{
    return (n_attachments * PID_LIMIT + pid) % WIRE_INT_MAX;
}

uint64_t counters_signer(uint64_t signature)
{
    return signature % PID_LIMIT;
}

/* What the file lacks of it is left 0. */
static void read_part(int fd, void *part, size_t size, size_t offset)
{
    ssize_t length = pread(fd, part, size, (off_t)offset);
    size_t filled = length > 0 ? (size_t)length : 0;

    memset((char *)part + filled, 0, size - filled);
}

/* Clears the flags of dead processes' rows, as far as it gets in that time. */
static void drop_dead(int fd, clock_t patience, bool wanted[], size_t rows)
{
    clock_t end = clock() + patience;

    for (size_t row = 0; row < rows; row++) {
        wanted[row] = wanted[row] && counters_row_lives(fd, row);
        if (row % ROWS_PER_LOOK_AT_CLOCK == ROWS_PER_LOOK_AT_CLOCK - 1 && clock() >= end)
            return;
    }
}

bool counters_read(int fd, clock_t patience, uint64_t signature, size_t n_slots,
                   uint64_t charged[JOB_SLOTS])
{
    struct counters_header header;
    struct counters_owner owners[COUNTERS_ROWS];
    bool wanted[COUNTERS_ROWS] = {}, is_signed = false;

    read_part(fd, &header, sizeof(header), 0);

    size_t rows = counters_rows_used(&header), n_owners = signature != 0 ? rows : 0;
    if (n_owners > 0)
        read_part(fd, owners, n_owners * sizeof(*owners), offsetof(struct counters, owners));
    for (size_t row = 0; row < rows; row++)
        wanted[row] = row >= n_owners || owners[row].signature == 0 ||
                      counters_signer(owners[row].signature) == counters_signer(signature);
    drop_dead(fd, patience, wanted, rows);
    for (size_t row = 0; row < n_owners; row++)
        is_signed |= wanted[row] && owners[row].signature == signature;
    for (size_t slot = 0; slot < JOB_SLOTS; slot++)
        charged[slot] =
            slot < n_slots && header.column_used[slot] ? read_column(fd, slot, wanted, rows) : 0;
    return is_signed;
}

uint64_t counters_read_touched(int fd, clock_t patience)
{
    struct counters_header header;
    struct counters_owner owners[COUNTERS_ROWS];
    bool wanted[COUNTERS_ROWS] = {};
    uint64_t sum = 0;

    read_part(fd, &header, sizeof(header), 0);

    size_t rows = counters_rows_used(&header);
    read_part(fd, owners, rows * sizeof(*owners), offsetof(struct counters, owners));
    for (size_t row = 0; row < rows; row++)
        wanted[row] = owners[row].touched > 0;
    drop_dead(fd, patience, wanted, rows);
    for (size_t row = 0; row < rows; row++)
        sum = add_capped(sum, wanted[row] ? owners[row].touched : 0);
    return sum;
}
