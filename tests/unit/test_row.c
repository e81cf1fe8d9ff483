/* The counters, as processes write them and as the daemon reads them. */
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
#include "client/enforce/budget/row.h"

#define SLOT 5
#define WORKERS 4

static int file;

static int make_file(void **)
{
    file = memfd_create("counters", 0);
    return ftruncate(file, (off_t)sizeof(struct counters));
}

static int close_file(void **)
{
    return close(file);
}

static int reopen(void)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    return open(path, O_RDWR);
}

static struct row open_row(void)
{
    struct row row;
    struct fault fault;

    if (!row_open(&row, reopen(), &fault) || !row_open_column(&row, SLOT, &fault))
        abort();
    return row;
}

static uint64_t daemons_view(void)
{
    uint64_t charged[JOB_SLOTS];

    counters_read(file, CLOCKS_PER_SEC, 0, JOB_SLOTS, charged);
    return charged[SLOT];
}

static void grants_the_limit_and_not_a_byte_more(void **)
{
    struct row a = open_row();
    struct row b = open_row();

    assert_true(row_take(&a, SLOT, 60, 100));
    assert_false(row_take(&b, SLOT, 41, 100));
    assert_true(row_take(&b, SLOT, 40, 100));
    assert_false(row_take(&a, SLOT, UINT64_MAX, 100));
    row_return(&a, SLOT, 10);
    assert_int_equal(daemons_view(), 90);
    row_close(&a);
    row_close(&b);
}

static void a_signature_of_an_earlier_stay_is_not_that_of_this_one(void **)
{
    struct row row = open_row();
    uint64_t charged[JOB_SLOTS], earlier = counters_signature(7, 1), now = counters_signature(7, 2);

    assert_true(row_take(&row, SLOT, 5, 100));
    row_sign(&row, earlier);
    assert_false(counters_read(file, CLOCKS_PER_SEC, now, JOB_SLOTS, charged));
    assert_int_equal(charged[SLOT], 5);
    row_sign(&row, now);
    assert_true(counters_read(file, CLOCKS_PER_SEC, now, JOB_SLOTS, charged));
    row_close(&row);
}

static void a_process_is_charged_its_own_rows_and_those_that_name_nobody(void **)
{
    struct row rows[] = {open_row(), open_row(), open_row()};
    uint64_t charged[JOB_SLOTS];

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_true(row_take(&rows[i], SLOT, 1 << i, 100));
    row_sign(&rows[0], 1);
    row_sign(&rows[1], 2);
    assert_true(counters_read(file, CLOCKS_PER_SEC, 1, JOB_SLOTS, charged));
    assert_int_equal(charged[SLOT], 1 + 4);
    assert_true(counters_read(file, CLOCKS_PER_SEC, 2, JOB_SLOTS, charged));
    assert_int_equal(charged[SLOT], 2 + 4);
    assert_false(counters_read(file, CLOCKS_PER_SEC, 3, JOB_SLOTS, charged));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        row_close(&rows[i]);
}

static void totals_may_wrap(void **)
{
    struct row row = open_row();

    assert_true(row_take(&row, SLOT, 7, 7));
    for (int i = 0; i < 5000; i++) {
        assert_true(row_take(&row, SLOT, WIRE_INT_MAX, WIRE_INT_MAX + 7));
        row_return(&row, SLOT, WIRE_INT_MAX);
    }
    assert_int_equal(daemons_view(), 7);
    row_close(&row);
}

static void only_the_dead_are_refunded(void **)
{
    struct row dying = open_row();
    struct row living = open_row();
    struct row reaper = open_row();

    row_take(&dying, SLOT, 1, 100);
    row_take(&living, SLOT, 2, 100);
    row_take(&reaper, SLOT, 4, 100);
    row_close(&dying);
    assert_int_equal(daemons_view(), 6);
    assert_int_equal(row_total(&reaper, SLOT), 7);
    row_reap(&reaper, SLOT);
    assert_int_equal(row_total(&reaper, SLOT), 6);
    row_close(&living);

    struct row heirs[] = {open_row(), open_row()};

    assert_int_equal(row_total(&reaper, SLOT), 4);
    row_close(&heirs[0]);
    row_close(&heirs[1]);
    row_close(&reaper);
}

/* The state of a process that stalls just after it won its turn. */
static void a_binding_bid_counts_before_its_owner_goes_on(void **)
{
    struct row other = open_row();
    struct row stalled = open_row();
    struct counters_column *column = &stalled.counters->columns[SLOT];

    column->cells[stalled.number].bid[1] = 80;
    column->turn = COUNTERS_ROWS + stalled.number;
    assert_false(row_take(&other, SLOT, 21, 100));
    row_close(&stalled);
    row_reap(&other, SLOT);
    assert_true(row_take(&other, SLOT, 100, 100));
    row_close(&other);
}

[[noreturn]] static void take_until_refused(uint64_t limit, _Atomic uint64_t *granted)
{
    struct row row = open_row();

    while (row_take(&row, SLOT, 2, limit)) {
        row_return(&row, SLOT, 1);
        ++*granted;
    }
    raise(SIGSTOP);
    _exit(0);
}

static void end(pid_t process)
{
    kill(process, SIGKILL);
    waitpid(process, nullptr, 0);
}

static void racing_processes_lose_and_gain_nothing(void **)
{
    const uint64_t limit = 1000000;
    _Atomic uint64_t *granted =
        mmap(nullptr, sizeof(*granted), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t workers[WORKERS];

    for (size_t i = 0; i < WORKERS; i++)
        if ((workers[i] = fork()) == 0)
            take_until_refused(limit, granted);
    for (size_t i = 0; i < WORKERS; i++)
        waitpid(workers[i], nullptr, WUNTRACED);

    uint64_t charged = daemons_view();

    for (size_t i = 0; i < WORKERS; i++)
        end(workers[i]);
    assert_int_equal(*granted, limit - 1);
    assert_int_equal(charged, limit - 1);
    munmap(granted, sizeof(*granted));
}

static void a_kill_at_any_moment_leaves_nothing_behind(void **)
{
    _Atomic uint64_t granted = 0;
    struct row survivor = open_row();

    for (int round = 0; round < 200; round++) {
        pid_t victim = fork();

        if (victim == 0)
            take_until_refused(UINT64_MAX, &granted);
        while (row_total(&survivor, SLOT) == 0)
            usleep(100);
        end(victim);
        row_reap(&survivor, SLOT);
        assert_true(row_take(&survivor, SLOT, 100, 100));
        row_return(&survivor, SLOT, 100);
    }
    row_close(&survivor);
}

static void a_damaged_file_is_safe_to_read(void **)
{
    struct row row = open_row();
    struct fault fault;
    int fd = reopen();

    for (int byte = 0; byte <= UINT8_MAX; byte += 51) {
        memset(row.counters, byte, sizeof(struct counters));
        row.counters->columns[SLOT].cells[row.number].returned = 0;
        assert_in_range(daemons_view(), 0, WIRE_INT_MAX);
    }
    assert_int_equal(ftruncate(file, (off_t)counters_column_offset(SLOT) + 13), 0);
    assert_int_equal(daemons_view(), 0);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(daemons_view(), 0);
    row_close(&row);
    assert_false(row_open(&row, fd, &fault));
    close(fd);
}

static void only_what_living_rows_have_touched_counts(void **)
{
    struct row rows[3] = {open_row(), open_row(), open_row()};

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        row_post_touched(&rows[i], 10 << i);
    row_close(&rows[2]);
    assert_int_equal(counters_read_touched(file, CLOCKS_PER_SEC), 30);
    rows[2] = open_row();
    assert_int_equal(counters_read_touched(file, CLOCKS_PER_SEC), 30);
    row_close(&rows[2]);
    row_close(&rows[0]);
    row_close(&rows[1]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, close_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(grants_the_limit_and_not_a_byte_more),
        TEST(a_signature_of_an_earlier_stay_is_not_that_of_this_one),
        TEST(a_process_is_charged_its_own_rows_and_those_that_name_nobody),
        TEST(only_what_living_rows_have_touched_counts),
        TEST(totals_may_wrap),
        TEST(only_the_dead_are_refunded),
        TEST(a_binding_bid_counts_before_its_owner_goes_on),
        TEST(racing_processes_lose_and_gain_nothing),
        TEST(a_kill_at_any_moment_leaves_nothing_behind),
        TEST(a_damaged_file_is_safe_to_read),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
