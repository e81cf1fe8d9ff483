#include "client/enforce/budget/sheet.h"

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

static _Atomic uint64_t *bid_for(struct tally_column *column, uint64_t turn)
{
    return &column->cells[turn % TALLY_ROWS].bid[turn / TALLY_ROWS % 2];
}

/* Returns the last turn, having seen to it that its bid is in `taken`. */
static uint64_t finish_turn(struct tally_column *column)
{
    for (;;) {
        uint64_t turn = column->turn;
        _Atomic uint64_t *taken = &column->cells[turn % TALLY_ROWS].taken;
        uint64_t before = *taken;
        uint64_t bid = *bid_for(column, turn);

        if (column->turn != turn)
            continue;
        if (before != bid)
            atomic_compare_exchange_strong(taken, &before, bid);
        return turn;
    }
}

uint64_t sheet_total(const struct sheet *sheet, size_t slot)
{
    const struct tally_cell *cells = sheet->tally->columns[slot].cells;
    size_t rows = tally_rows_used(&sheet->tally->header);
    uint64_t total = 0;

    for (size_t row = 0; row < rows; row++)
        total = add_capped(total, tally_cell_charge(&cells[row]));
    return total;
}

bool sheet_take(struct sheet *sheet, size_t slot, uint64_t size, uint64_t limit)
{
    struct tally_column *column = &sheet->tally->columns[slot];

    for (;;) {
        uint64_t turn = finish_turn(column);
        uint64_t next = (turn / TALLY_ROWS + 1) * TALLY_ROWS + sheet->row;

        if (add_capped(sheet_total(sheet, slot), size) > limit) {
            if (column->turn == turn)
                return false;
            continue;
        }
        atomic_store_explicit(bid_for(column, next), column->cells[sheet->row].taken + size,
                              memory_order_release);
        if (atomic_compare_exchange_strong(&column->turn, &turn, next)) {
            finish_turn(column);
            return true;
        }
    }
}

void sheet_return(struct sheet *sheet, size_t slot, uint64_t size)
{
    sheet->tally->columns[slot].cells[sheet->row].returned += size;
}

static bool sheet_is_file(const struct sheet *sheet, int fd)
{
    struct stat status;

    return sheet->tally && fstat(fd, &status) == 0 && status.st_dev == sheet->file_system &&
           status.st_ino == sheet->inode;
}

bool sheet_has_descriptor(const struct sheet *sheet)
{
    return sheet_is_file(sheet, sheet->fd);
}

bool sheet_reopen(struct sheet *sheet, int fd)
{
    if (!sheet_is_file(sheet, fd))
        return false;
    if (fd != sheet->fd && sheet_has_descriptor(sheet))
        close(fd);
    else
        sheet->fd = fd;
    return true;
}

/* Empties the cell unless another process holds its row. A new owner makes the swap fail. */
static void reap_cell(struct sheet *sheet, struct tally_column *column, size_t row)
{
    struct tally_cell *cell = &column->cells[row];

    for (;;) {
        finish_turn(column);

        uint64_t returned = cell->returned;
        uint64_t taken = cell->taken;

        if (taken == returned || tally_row_lives(sheet->fd, row))
            return;
        atomic_compare_exchange_strong(&cell->returned, &returned, taken);
    }
}

void sheet_reap(struct sheet *sheet, size_t slot)
{
    size_t rows = tally_rows_used(&sheet->tally->header);

    /* If the program closed the descriptor and reused its number, everyone would look dead. */
    if (!sheet_has_descriptor(sheet))
        return;
    for (size_t row = 0; row < rows; row++)
        if (row != sheet->row)
            reap_cell(sheet, &sheet->tally->columns[slot], row);
}

/* Takes the space now: on a full file system, a first touch of the mapping would be SIGBUS. */
static bool make_space(int fd, size_t offset, size_t length, struct fault *fault)
{
    if (fallocate(fd, 0, (off_t)offset, (off_t)length) == 0 || errno == EOPNOTSUPP)
        return true;
    return fail(fault, FAULT_SYSTEM_FAILURE, "cannot write the job's tally: %s", strerror(errno));
}

bool sheet_open_column(struct sheet *sheet, size_t slot, struct fault *fault)
{
    if (!make_space(sheet->fd, tally_column_offset(slot), sizeof(struct tally_column), fault))
        return false;
    sheet->tally->header.column_used[slot] = true;
    return true;
}

static bool lock_a_row(int fd, size_t *row, struct fault *fault)
{
    for (*row = 0; *row < TALLY_ROWS; ++*row) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)*row, .l_len = 1};

        if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
            return true;
        if (errno != EAGAIN)
            return fail(fault, FAULT_SYSTEM_FAILURE, "cannot lock the job's tally: %s",
                        strerror(errno));
    }
    return fail_limit(fault, "processes", "%d processes of the job already use devices",
                      TALLY_ROWS);
}

static void take_over_row(struct sheet *sheet)
{
    struct tally_header *header = &sheet->tally->header;
    uint32_t used = header->rows_used;

    for (size_t slot = 0; slot < ALLOWANCE_SLOTS; slot++)
        if (header->column_used[slot])
            reap_cell(sheet, &sheet->tally->columns[slot], sheet->row);
    while (used <= sheet->row &&
           !atomic_compare_exchange_weak(&header->rows_used, &used, (uint32_t)sheet->row + 1))
        continue;
}

bool sheet_open(struct sheet *sheet, int fd, struct fault *fault)
{
    struct stat status;
    size_t row;

    if (fstat(fd, &status) != 0 || (uint64_t)status.st_size < tally_file_size())
        return fail(fault, FAULT_SYSTEM_FAILURE, "the job's tally has been cut short");
    if (!make_space(fd, 0, sizeof(struct tally_header), fault) || !lock_a_row(fd, &row, fault))
        return false;

    /* The mapping keeps the lock alive, even if the program closes every descriptor. */
    void *tally = mmap(NULL, tally_file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (tally == MAP_FAILED)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot map the job's tally: %s", strerror(errno));
    *sheet = (struct sheet){tally, row, fd, status.st_dev, status.st_ino};
    take_over_row(sheet);
    return true;
}

void sheet_close(struct sheet *sheet)
{
    if (!sheet->tally)
        return;
    if (sheet_has_descriptor(sheet))
        close(sheet->fd);
    munmap(sheet->tally, tally_file_size());
    sheet->tally = NULL;
}
