#include "proto/tally.h"

#include <fcntl.h>
#include <unistd.h>

#define ROWS_PER_LOOK_AT_CLOCK 8

size_t tally_file_size(void)
{
    return sizeof(struct tally);
}

size_t tally_column_offset(size_t slot)
{
    return offsetof(struct tally, columns) + slot * sizeof(struct tally_column);
}

size_t tally_rows_used(const struct tally_header *header)
{
    return min_u64(header->rows_used, TALLY_ROWS);
}

uint64_t tally_cell_charge(const struct tally_cell *cell)
{
    /* Read in this order, the difference is never negative. */
    uint64_t returned = cell->returned;

    return cell->taken - returned;
}

bool tally_row_lives(int fd, size_t row)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)row, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static uint64_t read_column(int fd, size_t slot, const bool lives[], size_t rows)
{
    struct tally_cell cells[TALLY_ROWS];
    size_t offset = tally_column_offset(slot) + offsetof(struct tally_column, cells);
    ssize_t length = pread(fd, cells, rows * sizeof(*cells), (off_t)offset);
    uint64_t sum = 0;

    for (size_t row = 0; length > 0 && row < min_u64(rows, (size_t)length / sizeof(*cells));
         row++) {
        uint64_t charge = tally_cell_charge(&cells[row]);

        /* The copy is not atomic: a refund may show without its charge, as a negative sum. */
        if (lives[row] && charge <= WIRE_INT_MAX)
            sum += charge;
    }
    return min_u64(sum, WIRE_INT_MAX);
}

static void find_living(int fd, clock_t patience, bool lives[], size_t rows)
{
    clock_t end = clock() + patience;
    bool in_time = true;

    for (size_t row = 0; row < rows; row++) {
        lives[row] = !in_time || tally_row_lives(fd, row);
        if (in_time && row % ROWS_PER_LOOK_AT_CLOCK == ROWS_PER_LOOK_AT_CLOCK - 1)
            in_time = clock() < end;
    }
}

void tally_read(int fd, clock_t patience, uint64_t charged[ALLOWANCE_SLOTS])
{
    struct tally_header header;
    bool lives[TALLY_ROWS];

    memset(charged, 0, ALLOWANCE_SLOTS * sizeof(*charged));
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
        return;

    size_t rows = tally_rows_used(&header);

    find_living(fd, patience, lives, rows);
    for (size_t slot = 0; slot < ALLOWANCE_SLOTS; slot++)
        if (header.column_used[slot])
            charged[slot] = read_column(fd, slot, lives, rows);
}
