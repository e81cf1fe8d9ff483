/* The tally, as processes write it and as the daemon reads it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#undef fail /* cmocka's */
#include "client/enforce/budget/sheet.h"

#define SLOT 5
#define WORKERS 4

static int file;

static int make_file(void **state)
{
    (void)state;
    file = memfd_create("tally", 0);
    return ftruncate(file, (off_t)tally_file_size());
}

static int close_file(void **state)
{
    (void)state;
    return close(file);
}

static int reopen(void)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    return open(path, O_RDWR);
}

static struct sheet open_sheet(void)
{
    struct sheet sheet;
    struct fault fault;

    if (!sheet_open(&sheet, reopen(), &fault) || !sheet_open_column(&sheet, SLOT, &fault))
        abort();
    return sheet;
}

static uint64_t daemons_view(void)
{
    uint64_t charged[ALLOWANCE_SLOTS];

    tally_read(file, CLOCKS_PER_SEC, charged);
    return charged[SLOT];
}

static void grants_the_limit_and_not_a_byte_more(void **state)
{
    struct sheet a = open_sheet();
    struct sheet b = open_sheet();

    (void)state;
    assert_true(sheet_take(&a, SLOT, 60, 100));
    assert_false(sheet_take(&b, SLOT, 41, 100));
    assert_true(sheet_take(&b, SLOT, 40, 100));
    assert_false(sheet_take(&a, SLOT, UINT64_MAX, 100));
    sheet_return(&a, SLOT, 10);
    assert_int_equal(daemons_view(), 90);
    sheet_close(&a);
    sheet_close(&b);
}

static void totals_may_wrap(void **state)
{
    struct sheet sheet = open_sheet();

    (void)state;
    assert_true(sheet_take(&sheet, SLOT, 7, 7));
    for (int i = 0; i < 5000; i++) {
        assert_true(sheet_take(&sheet, SLOT, WIRE_INT_MAX, WIRE_INT_MAX + 7));
        sheet_return(&sheet, SLOT, WIRE_INT_MAX);
    }
    assert_int_equal(daemons_view(), 7);
    sheet_close(&sheet);
}

static void only_the_dead_are_refunded(void **state)
{
    struct sheet dying = open_sheet();
    struct sheet living = open_sheet();
    struct sheet reaper = open_sheet();

    (void)state;
    sheet_take(&dying, SLOT, 1, 100);
    sheet_take(&living, SLOT, 2, 100);
    sheet_take(&reaper, SLOT, 4, 100);
    sheet_close(&dying);
    assert_int_equal(daemons_view(), 6);
    assert_int_equal(sheet_total(&reaper, SLOT), 7);
    sheet_reap(&reaper, SLOT);
    assert_int_equal(sheet_total(&reaper, SLOT), 6);
    sheet_close(&living);

    struct sheet heirs[] = {open_sheet(), open_sheet()};

    assert_int_equal(sheet_total(&reaper, SLOT), 4);
    sheet_close(&heirs[0]);
    sheet_close(&heirs[1]);
    sheet_close(&reaper);
}

/* The state of a process that stalls just after it won its turn. */
static void a_binding_bid_counts_before_its_owner_goes_on(void **state)
{
    struct sheet other = open_sheet();
    struct sheet stalled = open_sheet();
    struct tally_column *column = &stalled.tally->columns[SLOT];

    (void)state;
    column->cells[stalled.row].bid[1] = 80;
    column->turn = TALLY_ROWS + stalled.row;
    assert_false(sheet_take(&other, SLOT, 21, 100));
    sheet_close(&stalled);
    sheet_reap(&other, SLOT);
    assert_true(sheet_take(&other, SLOT, 100, 100));
    sheet_close(&other);
}

static _Noreturn void take_until_refused(uint64_t limit, _Atomic uint64_t *granted)
{
    struct sheet sheet = open_sheet();

    while (sheet_take(&sheet, SLOT, 2, limit)) {
        sheet_return(&sheet, SLOT, 1);
        ++*granted;
    }
    raise(SIGSTOP);
    _exit(0);
}

static void end(pid_t process)
{
    kill(process, SIGKILL);
    waitpid(process, NULL, 0);
}

static void racing_processes_lose_and_gain_nothing(void **state)
{
    const uint64_t limit = 1000000;
    _Atomic uint64_t *granted =
        mmap(NULL, sizeof(*granted), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t workers[WORKERS];

    (void)state;
    for (size_t i = 0; i < WORKERS; i++)
        if ((workers[i] = fork()) == 0)
            take_until_refused(limit, granted);
    for (size_t i = 0; i < WORKERS; i++)
        waitpid(workers[i], NULL, WUNTRACED);

    uint64_t charged = daemons_view();

    for (size_t i = 0; i < WORKERS; i++)
        end(workers[i]);
    assert_int_equal(*granted, limit - 1);
    assert_int_equal(charged, limit - 1);
    munmap(granted, sizeof(*granted));
}

static void a_kill_at_any_moment_leaves_nothing_behind(void **state)
{
    _Atomic uint64_t granted = 0;
    struct sheet survivor = open_sheet();

    (void)state;
    for (int round = 0; round < 200; round++) {
        pid_t victim = fork();

        if (victim == 0)
            take_until_refused(UINT64_MAX, &granted);
        while (sheet_total(&survivor, SLOT) == 0)
            usleep(100);
        end(victim);
        sheet_reap(&survivor, SLOT);
        assert_true(sheet_take(&survivor, SLOT, 100, 100));
        sheet_return(&survivor, SLOT, 100);
    }
    sheet_close(&survivor);
}

static void a_damaged_file_is_safe_to_read(void **state)
{
    struct sheet sheet = open_sheet();
    struct fault fault;
    int fd = reopen();

    (void)state;
    for (int byte = 0; byte <= UINT8_MAX; byte += 51) {
        memset(sheet.tally, byte, tally_file_size());
        sheet.tally->columns[SLOT].cells[sheet.row].returned = 0;
        assert_in_range(daemons_view(), 0, WIRE_INT_MAX);
    }
    assert_int_equal(ftruncate(file, (off_t)tally_column_offset(SLOT) + 13), 0);
    assert_int_equal(daemons_view(), 0);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(daemons_view(), 0);
    sheet_close(&sheet);
    assert_false(sheet_open(&sheet, fd, &fault));
    close(fd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, close_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(grants_the_limit_and_not_a_byte_more),
        TEST(totals_may_wrap),
        TEST(only_the_dead_are_refunded),
        TEST(a_binding_bid_counts_before_its_owner_goes_on),
        TEST(racing_processes_lose_and_gain_nothing),
        TEST(a_kill_at_any_moment_leaves_nothing_behind),
        TEST(a_damaged_file_is_safe_to_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
