/* The promise: the pool, users' caps, and memory that counts until it is freed. */
#include "tests/unit/fake_clients.h"

static struct program *run_holding(uint64_t uid, uint64_t reserved, uint64_t held)
{
    struct program *program = run(uid, reserved);

    assert_true(allocate(program, held));
    return program;
}

/* It has had 60 GiB of the pool, and holds 1. */
static struct program *run_with_slack(uint64_t uid)
{
    struct program *program = run_holding(uid, 0, 60 * GIB);

    deallocate(program, 59 * GIB);
    return program;
}

static void race(struct program *program, uint64_t size)
{
    fake.racer = program;
    fake.racing_size = size;
}

static void the_pool_is_what_is_neither_promised_nor_in_use(void **)
{
    struct program *early = run_holding(ALICE, 0, 30 * GIB);
    struct program *reserved = run(BOB, 48 * GIB);
    struct program *late = run(ALICE, 0);

    assert_int_equal(told_limit(start(BOB)), 2 * GIB);
    assert_int_equal(told_limit(early), 32 * GIB);
    assert_int_equal(fill(late), 2 * GIB);
    assert_int_equal(fill(early), 30 * GIB);
    assert_int_equal(fill(reserved), 48 * GIB);
}

static void the_heap_holds_in_sum(void **)
{
    set_heap_size(20 * GIB);
    run_holding(ALICE, 0, GIB);
    run_holding(BOB, 0, GIB);
    assert_int_equal(fill(run(ALICE, 0)), 18 * GIB);
    assert_available(ROOT, 0);
}

static void a_limit_grows_in_steps_so_that_a_job_seldom_asks(void **)
{
    struct program *program = run(ALICE, 0);

    for (int i = 0; i < 4096; i++)
        assert_true(allocate(program, MIB));
    assert_in_range(program->n_extends, 2, 16);
    assert_available(BOB, 76 * GIB);
}

static void a_job_never_asks_while_its_reservation_has_room(void **)
{
    struct program *program = run(ALICE, 4 * GIB);

    for (int i = 0; i < 4096; i++)
        assert_true(allocate(program, MIB));
    assert_int_equal(program->n_extends, 0);
    assert_false(allocate(program, 1));
}

static void a_reservation_takes_slack_back(void **)
{
    struct program *pooled = run_with_slack(ALICE);
    struct program *reserved = run(BOB, 79 * GIB);

    assert_int_equal(fill(pooled), GIB);
    assert_int_equal(fill(reserved), 79 * GIB);
}

static void another_job_takes_slack_back(void **)
{
    struct program *pooled = run_with_slack(ALICE);

    assert_int_equal(fill(run(BOB, 0)), 79 * GIB);
    assert_int_equal(fill(pooled), GIB);
}

static void slack_that_nobody_needs_is_left_alone(void **)
{
    struct program *pooled = run_with_slack(ALICE);

    run(BOB, 10 * GIB);
    pooled->n_extends = 0;
    assert_true(allocate(pooled, 59 * GIB));
    assert_int_equal(pooled->n_extends, 0);
}

static void a_charge_that_races_a_grant_is_seen(void **)
{
    race(run_with_slack(ALICE), 50 * GIB);
    assert_null(reserve(start(BOB), 50 * GIB));
    assert_null(fake.racer);
    assert_available(BOB, 29 * GIB);
}

static void a_charge_that_races_another_jobs_step_is_seen(void **)
{
    race(run_with_slack(ALICE), 50 * GIB);
    assert_false(allocate(start(BOB), 50 * GIB));
    assert_null(fake.racer);
    assert_available(BOB, 29 * GIB);
}

static void a_charge_that_races_a_nested_grant_is_seen(void **)
{
    struct program *outer = run_holding(ALICE, 40 * GIB, GIB);

    race(outer, 30 * GIB);
    assert_null(reserve(start_child(outer), 30 * GIB));
    assert_null(fake.racer);
    assert_int_equal(fill(outer), 40 * GIB);
}

static void a_charge_that_races_a_shrinking_is_seen(void **)
{
    struct program *program = run_holding(ALICE, 40 * GIB, GIB);

    race(program, 30 * GIB);
    assert_true(resize(reservation_of(program), 10 * GIB));
    assert_available(BOB, 49 * GIB);
}

static void a_smaller_heap_holds_for_slack_too(void **)
{
    struct program *pooled = run_with_slack(ALICE);

    set_heap_size(12 * GIB);
    assert_int_equal(fill(pooled), 12 * GIB);
}

static void a_cap_holds_over_all_of_a_users_jobs(void **)
{
    set_cap(ALICE, 20 * GIB);
    run(ALICE, 8 * GIB);
    run_holding(ALICE, 0, 5 * GIB);
    assert_available(ALICE, 7 * GIB);
    assert_int_equal(fake.fault.kind, FAULT_LIMIT_EXCEEDED);
    assert_int_equal(told_limit(start(ALICE)), 7 * GIB);
    assert_int_equal(fill(start(ALICE)), 7 * GIB);
    assert_available(BOB, 60 * GIB);
}

static void a_cap_that_is_added_later_holds_in_sum(void **)
{
    struct program *one = run_with_slack(ALICE);
    struct program *two = run_holding(ALICE, 0, GIB);

    set_cap(ALICE, 10 * GIB);
    assert_int_equal(fill(one), 9 * GIB);
    assert_int_equal(fill(two), GIB);
}

static void where_only_admins_reserve_there_is_no_pool(void **)
{
    fake.world.config.admins_reserve = true;
    reload();
    assert_available(ALICE, 0);
    assert_int_equal(told_limit(start(ALICE)), 0);
    assert_int_equal(fill(start(ALICE)), 0);
    assert_available(ROOT, 80 * GIB);
}

static void memory_counts_after_a_release_until_it_is_freed(void **)
{
    struct program *program = run_holding(ALICE, 40 * GIB, 30 * GIB);

    assert_true(release(reservation_of(program)));
    assert_available(BOB, 50 * GIB);
    deallocate(program, 20 * GIB);
    assert_available(BOB, 70 * GIB);
    assert_false(allocate(program, 1));
    finish(program);
    assert_available(BOB, 80 * GIB);
}

static void memory_counts_after_a_shrinking_until_it_is_freed(void **)
{
    struct program *program = run_holding(ALICE, 40 * GIB, 30 * GIB);

    assert_true(resize(reservation_of(program), 10 * GIB));
    assert_available(BOB, 50 * GIB);
    assert_false(allocate(program, 1));
    deallocate(program, 25 * GIB);
    assert_available(BOB, 70 * GIB);
    assert_int_equal(fill(program), 10 * GIB);
}

static void a_reservation_grows_back_over_what_its_job_still_holds(void **)
{
    struct program *program = run_holding(ALICE, 40 * GIB, 30 * GIB);
    const char *id = reservation_of(program);

    assert_true(resize(id, 10 * GIB));
    run(BOB, 50 * GIB);
    assert_false(resize(id, 30 * GIB + 1));
    assert_true(resize(id, 30 * GIB));
}

static void memory_counts_against_the_cap_after_an_expiry(void **)
{
    struct program *program = start(ALICE);

    set_cap(ALICE, 20 * GIB);
    assert_true(
        join(program, ask(program, .size = 19 * GIB, .name = "brief", .ttl_ms = known(1000))->id));
    assert_true(allocate(program, 18 * GIB));
    pass_time(1000);
    assert_null(fake.ledger.reservations);
    assert_available(ALICE, 2 * GIB);
    assert_available(BOB, 62 * GIB);
    deallocate(program, 18 * GIB);
    assert_available(ALICE, 20 * GIB);
}

static void memory_counts_against_the_parent_after_a_release(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);
    const char *id = reserve(inner, 30 * GIB);

    assert_true(allocate(inner, 28 * GIB));
    assert_true(release(id));
    assert_null(reserve(start_child(outer), 12 * GIB + 1));
    assert_int_equal(fill(outer), 12 * GIB);
    deallocate(inner, 28 * GIB);
    assert_int_equal(fill(outer), 40 * GIB);
}

static void a_nested_jobs_memory_counts_after_its_parent_is_released(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);

    assert_non_null(reserve(inner, 30 * GIB));
    assert_true(allocate(inner, 28 * GIB));
    assert_true(release(reservation_of(outer)));
    assert_available(BOB, 52 * GIB);
    finish(inner);
    assert_available(BOB, 80 * GIB);
}

static void reservations_expire_on_time_and_in_order(void **)
{
    const char *late =
        ask(start(ALICE), .size = 10 * GIB, .name = "late", .ttl_ms = known(3000))->id;
    const char *soon = ask(start(ALICE), .size = 20 * GIB, .ttl_ms = known(1000))->id;

    assert_int_equal(ledger_next_expiry(&fake.ledger).value, fake.ledger.now_ms + 1000);
    pass_time(999);
    assert_true(exists(soon));
    pass_time(1);
    assert_available(BOB, 70 * GIB);
    pass_time(1999);
    assert_true(exists(late));
    pass_time(1);
    assert_available(BOB, 80 * GIB);
    assert_false(ledger_next_expiry(&fake.ledger).known);
}

static void only_an_admins_named_reservation_outlasts_max_ttl(void **)
{
    const char *users = reserve_named(ALICE, "hers", GIB);
    const char *admins = reserve_named(ROOT, "service", GIB);

    assert_string_equal(
        ask(start(ALICE), .size = GIB, .name = "long", .ttl_ms = known(HOUR_MS + 1))->fault.subject,
        "max_ttl");
    pass_time(HOUR_MS - 1);
    assert_true(exists(users));
    pass_time(1);
    assert_false(exists(users));
    assert_true(exists(admins));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(the_pool_is_what_is_neither_promised_nor_in_use),
        LEDGER_TEST(the_heap_holds_in_sum),
        LEDGER_TEST(a_limit_grows_in_steps_so_that_a_job_seldom_asks),
        LEDGER_TEST(a_job_never_asks_while_its_reservation_has_room),
        LEDGER_TEST(a_reservation_takes_slack_back),
        LEDGER_TEST(another_job_takes_slack_back),
        LEDGER_TEST(slack_that_nobody_needs_is_left_alone),
        LEDGER_TEST(a_charge_that_races_a_grant_is_seen),
        LEDGER_TEST(a_charge_that_races_another_jobs_step_is_seen),
        LEDGER_TEST(a_charge_that_races_a_nested_grant_is_seen),
        LEDGER_TEST(a_charge_that_races_a_shrinking_is_seen),
        LEDGER_TEST(a_smaller_heap_holds_for_slack_too),
        LEDGER_TEST(a_cap_holds_over_all_of_a_users_jobs),
        LEDGER_TEST(a_cap_that_is_added_later_holds_in_sum),
        LEDGER_TEST(where_only_admins_reserve_there_is_no_pool),
        LEDGER_TEST(memory_counts_after_a_release_until_it_is_freed),
        LEDGER_TEST(memory_counts_after_a_shrinking_until_it_is_freed),
        LEDGER_TEST(a_reservation_grows_back_over_what_its_job_still_holds),
        LEDGER_TEST(memory_counts_against_the_cap_after_an_expiry),
        LEDGER_TEST(memory_counts_against_the_parent_after_a_release),
        LEDGER_TEST(a_nested_jobs_memory_counts_after_its_parent_is_released),
        LEDGER_TEST(reservations_expire_on_time_and_in_order),
        LEDGER_TEST(only_an_admins_named_reservation_outlasts_max_ttl),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
