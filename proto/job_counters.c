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

static maybe_u64 find_living(int fd, clock_t patience, uint64_t signature, bool lives[],
                             size_t rows)
{
    struct counters_owner owners[COUNTERS_ROWS];
    size_t size = rows * sizeof(*owners);
    clock_t end = clock() + patience;
    maybe_u64 signed_row = UNKNOWN;
    bool in_time = true;

    memset(owners, 0, size);
    if (signature != 0 && pread(fd, owners, size, offsetof(struct counters, owners)) < 0)
        signature = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t written = owners[row].signature;
        bool wanted = written == 0 || written % PID_LIMIT == signature % PID_LIMIT;

        lives[row] = wanted && (!in_time || counters_row_lives(fd, row));
        if (lives[row] && signature != 0 && written == signature)
            signed_row = known(row);
        if (in_time && row % ROWS_PER_LOOK_AT_CLOCK == ROWS_PER_LOOK_AT_CLOCK - 1)
            in_time = clock() < end;
    }
    return signed_row;
}

maybe_u64 counters_read(int fd, clock_t patience, uint64_t signature, size_t n_slots,
                        uint64_t charged[JOB_SLOTS])
{
    struct counters_header header;
    bool lives[COUNTERS_ROWS] = {0};

    memset(charged, 0, JOB_SLOTS * sizeof(*charged));
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
        return UNKNOWN;

    size_t rows = counters_rows_used(&header);
    maybe_u64 signed_row = find_living(fd, patience, signature, lives, rows);

    for (size_t slot = 0; slot < n_slots; slot++)
        if (header.column_used[slot])
            charged[slot] = read_column(fd, slot, lives, rows);
    return signed_row;
}

struct counters_owner counters_read_owner(int fd, size_t row)
{
    struct counters_owner owner;
    ssize_t length =
        pread(fd, &owner, sizeof(owner), (off_t)offsetof(struct counters, owners[row]));

    return length == sizeof(owner) ? owner : (struct counters_owner){0};
}
