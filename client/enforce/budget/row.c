#include "client/enforce/budget/row.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Charges in a column happen in numbered turns. A process writes its bid in its own cell, and one
 * compare-and-swap on `turn` both proves that nobody charged since it summed the column and makes
 * the bid binding. Whoever comes next copies a binding bid into `taken`, should its owner have
 * stalled. There is no total to fall out of step with the cells, so death needs no repair.
 */

static _Atomic uint64_t *bid_for(struct counters_column *column, uint64_t turn)
{
    return &column->cells[turn % COUNTERS_ROWS].bid[turn / COUNTERS_ROWS % 2];
}

/* Returns the last turn, having seen to it that its bid is in `taken`. */
static uint64_t finish_turn(struct counters_column *column)
{
    for (;;) {
        uint64_t turn = column->turn;
        _Atomic uint64_t *taken = &column->cells[turn % COUNTERS_ROWS].taken;
        uint64_t before = *taken;
        uint64_t bid = *bid_for(column, turn);

        if (column->turn != turn)
            continue;
        if (before != bid)
            atomic_compare_exchange_strong(taken, &before, bid);
        return turn;
    }
}

uint64_t row_total(const struct row *row, size_t slot)
{
    const struct counters_cell *cells = row->counters->columns[slot].cells;
    size_t rows = counters_rows_used(&row->counters->header);
    uint64_t total = 0;

    for (size_t number = 0; number < rows; number++)
        total = add_capped(total, counters_cell_charge(&cells[number]));
    return total;
}

bool row_take(struct row *row, size_t slot, uint64_t size, uint64_t limit)
{
    struct counters_column *column = &row->counters->columns[slot];

    for (;;) {
        uint64_t turn = finish_turn(column);
        uint64_t next = (turn / COUNTERS_ROWS + 1) * COUNTERS_ROWS + row->number;

        if (add_capped(row_total(row, slot), size) > limit) {
            if (column->turn == turn)
                return false;
            continue;
        }
        atomic_store_explicit(bid_for(column, next), column->cells[row->number].taken + size,
                              memory_order_release);
        if (atomic_compare_exchange_strong(&column->turn, &turn, next)) {
            finish_turn(column);
            return true;
        }
    }
}

void row_return(struct row *row, size_t slot, uint64_t size)
{
    row->counters->columns[slot].cells[row->number].returned += size;
}

static bool row_is_file(const struct row *row, int fd)
{
    struct stat status;

    return row->counters && fstat(fd, &status) == 0 && status.st_dev == row->file_system &&
           status.st_ino == row->inode;
}

bool row_has_descriptor(const struct row *row)
{
    return row_is_file(row, row->fd);
}

bool row_is_deleted(const struct row *row)
{
    struct stat status;

    return row_has_descriptor(row) && fstat(row->fd, &status) == 0 && status.st_nlink == 0;
}

bool row_reopen(struct row *row, int fd)
{
    if (!row_is_file(row, fd))
        return false;
    if (fd != row->fd && row_has_descriptor(row))
        close(fd);
    else
        row->fd = fd;
    return true;
}

/* Empties the cell unless another process holds its row. A new owner makes the swap fail. */
static void reap_cell(struct row *row, struct counters_column *column, size_t number)
{
    struct counters_cell *cell = &column->cells[number];

    for (;;) {
        finish_turn(column);

        uint64_t returned = cell->returned;
        uint64_t taken = cell->taken;

        if (taken == returned || counters_row_lives(row->fd, number))
            return;
        atomic_compare_exchange_strong(&cell->returned, &returned, taken);
    }
}

void row_reap(struct row *row, size_t slot)
{
    size_t rows = counters_rows_used(&row->counters->header);

    /* If the program closed the descriptor and reused its number, everyone would look dead. */
    if (!row_has_descriptor(row))
        return;
    for (size_t number = 0; number < rows; number++)
        if (number != row->number)
            reap_cell(row, &row->counters->columns[slot], number);
}

/* Takes the space now: on a full file system, a first touch of the mapping would be SIGBUS. */
static bool make_space(int fd, size_t offset, size_t length, struct fault *fault)
{
    if (fallocate(fd, 0, (off_t)offset, (off_t)length) == 0 || errno == EOPNOTSUPP)
        return true;
    return fail(fault, FAULT_SYSTEM_FAILURE, "cannot write the job's counters: %s",
                strerror(errno));
}

bool row_open_column(struct row *row, size_t slot, struct fault *fault)
{
    if (!make_space(row->fd, counters_column_offset(slot), sizeof(struct counters_column), fault))
        return false;
    row->counters->header.column_used[slot] = true;
    return true;
}

static bool lock_a_row(int fd, size_t *number, struct fault *fault)
{
    for (*number = 0; *number < COUNTERS_ROWS; ++*number) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)*number, .l_len = 1};

        if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
            return true;
        if (errno != EAGAIN)
            return fail(fault, FAULT_SYSTEM_FAILURE, "cannot lock the job's counters: %s",
                        strerror(errno));
    }
    return fail_limit(fault, "processes", "%d processes of the job already use devices",
                      COUNTERS_ROWS);
}

static void take_over_row(struct row *row)
{
    struct counters_header *header = &row->counters->header;
    uint32_t used = header->rows_used;

    for (size_t slot = 0; slot < JOB_SLOTS; slot++)
        if (header->column_used[slot])
            reap_cell(row, &row->counters->columns[slot], row->number);
    while (used <= row->number &&
           !atomic_compare_exchange_weak(&header->rows_used, &used, (uint32_t)row->number + 1))
        continue;
}

bool row_open(struct row *row, int fd, struct fault *fault)
{
    struct stat status;
    size_t number;

    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size < sizeof(struct counters))
        return fail(fault, FAULT_SYSTEM_FAILURE, "the job's counters have been cut short");
    if (!make_space(fd, 0, sizeof(struct counters_header), fault) ||
        !lock_a_row(fd, &number, fault) ||
        !make_space(fd, offsetof(struct counters, owners[number]), sizeof(struct counters_owner),
                    fault))
        return false;

    /* The mapping keeps the lock alive, even if the program closes every descriptor. */
    void *counters =
        mmap(nullptr, sizeof(struct counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (counters == MAP_FAILED)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot map the job's counters: %s",
                    strerror(errno));
    *row = (struct row){counters, number, fd, status.st_dev, status.st_ino};
    row_sign(row, 0);
    row_post_touched(row, 0);
    take_over_row(row);
    return true;
}

void row_sign(struct row *row, uint64_t signature)
{
    row->counters->owners[row->number].signature = signature;
}

void row_post_touched(struct row *row, uint64_t touched)
{
    if (row->counters && row->counters->owners[row->number].touched != touched)
        row->counters->owners[row->number].touched = touched;
}

void row_close(struct row *row)
{
    if (!row->counters)
        return;
    if (row_has_descriptor(row))
        close(row->fd);
    munmap(row->counters, sizeof(struct counters));
    row->counters = nullptr;
}
