/* What is acknowledged is stored and comes back; what cannot be stored does not happen. */
#include "daemon/ledger/restore.h"
#include "tests/unit/fake_clients.h"

static void break_store(void)
{
    fake.writes_left = known(0);
}

static void mend_store(void)
{
    assert_int_equal(fake.fault.kind, FAULT_SYSTEM_FAILURE);
    fake.writes_left = UNKNOWN;
}

static void a_reservation_that_cannot_be_stored_is_not_made(void **)
{
    break_store();
    assert_null(reserve(start(ALICE), 10 * GIB));
    assert_null(reserve_named(ALICE, "named", 10 * GIB));
    mend_store();
    assert_null(fake.ledger.jobs);
    assert_null(fake.quota.users);
    assert_available(BOB, 80 * GIB);
}

static void a_resize_or_release_that_cannot_be_stored_changes_nothing(void **)
{
    struct program *program = run(ALICE, 40 * GIB);
    const char *id = reservation_of(program);

    assert_true(attach(program));
    break_store();
    assert_false(resize(id, 60 * GIB));
    assert_false(resize(id, 10 * GIB));
    assert_false(release(id));
    mend_store();
    assert_available(BOB, 40 * GIB);
    assert_int_equal(fill(program), 40 * GIB);
}

static void a_join_that_cannot_be_stored_leaves_the_process_where_it_was(void **)
{
    struct program *program = run(ALICE, 10 * GIB);
    struct program *stranger = start(ALICE);
    const char *other = reserve_named(ALICE, "other", 20 * GIB);

    break_store();
    assert_false(join(program, other));
    assert_false(join(stranger, other));
    assert_false(join(stranger, nullptr));
    mend_store();
    assert_null(job_of(stranger));
    assert_int_equal(fill(program), 10 * GIB);
}

static void a_failed_release_leaves_the_whole_family(void **)
{
    const char *outer = reserve_named(ALICE, "outer", 40 * GIB);
    const char *inner = ask(start(ALICE), .size = 30 * GIB, .parent = outer)->id;

    break_store();
    assert_false(release(outer));
    mend_store();
    assert_true(exists(inner));
    restart();
    assert_int_equal(granted_on(inner, 0), 30 * GIB);
    assert_available(BOB, 40 * GIB);
}

static void a_nested_reservation_leaves_nothing_whichever_write_fails(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);

    for (uint64_t writes = 0;; writes++) {
        fake.writes_left = known(writes);
        if (reserve(inner, 30 * GIB))
            break;
        mend_store();
        assert_int_equal(told_limit(outer), 40 * GIB);
        restart();
        assert_int_equal(told_limit(inner), 40 * GIB);
    }
    assert_int_equal(told_limit(outer), 10 * GIB);
}

static void reservations_come_back_with_their_names_and_expiry(void **)
{
    const char *id = ask(start(ALICE), .size = 30 * GIB, .name = "kept", .ttl_ms = known(5000))->id;

    pass_time(2000);
    restart();
    assert_available(BOB, 50 * GIB);
    assert_string_equal(reserve_named(ALICE, "kept", 30 * GIB), id);
    assert_null(reserve_named(ALICE, "kept", 31 * GIB));
    assert_int_equal(fake.fault.kind, FAULT_CONFLICT);
    pass_time(2999);
    assert_true(exists(id));
    pass_time(1);
    assert_available(BOB, 80 * GIB);
}

static void a_request_that_is_repeated_after_a_restart_is_granted_once(void **)
{
    struct program *program = start(ALICE);
    const char *id = ask(program, .size = 30 * GIB, .token = "once")->id;

    restart();
    assert_string_equal(ask(program, .size = 30 * GIB, .token = "once")->id, id);
    assert_available(BOB, 50 * GIB);
}

static void nested_jobs_come_back_with_their_limits(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);

    assert_non_null(reserve(inner, 30 * GIB));
    assert_true(allocate(inner, GIB));
    restart();
    assert_available(BOB, 40 * GIB);
    assert_int_equal(fill(outer), 10 * GIB);
    assert_int_equal(fill(inner), 30 * GIB);
}

static void a_process_is_still_in_the_job_that_it_entered_last(void **)
{
    const char *older = reserve_named(ALICE, "older", 10 * GIB);
    struct program *program = run(ALICE, 20 * GIB);

    assert_true(join(program, older));
    restart();
    assert_string_equal(reservation_of(program), older);
}

static void what_a_process_reserved_for_itself_still_adds_up(void **)
{
    struct program *program = start(ALICE);

    assert_non_null(reserve(program, 10 * GIB));
    assert_non_null(reserve(program, 5 * GIB));
    restart();
    assert_non_null(reserve(program, GIB));
    assert_int_equal(fill(program), 16 * GIB);
}

static void a_job_whose_processes_ended_meanwhile_is_gone(void **)
{
    struct program *program = run(ALICE, 40 * GIB);

    assert_true(allocate(program, 30 * GIB));
    program->ended = true;
    restart();
    assert_null(fake.records);
    assert_available(BOB, 80 * GIB);
}

static void the_pool_is_still_shared(void **)
{
    struct program *program = start(ALICE);

    assert_true(allocate(program, 50 * GIB));
    restart();
    assert_available(BOB, 30 * GIB);
    assert_true(allocate(start(BOB), 20 * GIB));
    assert_int_equal(fill(program), 60 * GIB);
}

static void memory_that_outlasted_its_reservation_still_counts(void **)
{
    struct program *shrunk = run(ALICE, 40 * GIB);
    struct program *released = run(ALICE, 30 * GIB);

    assert_true(allocate(shrunk, 35 * GIB));
    assert_true(allocate(released, 20 * GIB));
    assert_true(resize(reservation_of(shrunk), GIB));
    assert_true(release(reservation_of(released)));
    restart();
    assert_available(BOB, 25 * GIB);
    assert_false(allocate(shrunk, 1));
    assert_false(allocate(released, 1));
}

static void memory_that_was_taken_after_a_resize_still_counts(void **)
{
    struct program *program = run(ALICE, 40 * GIB);
    const char *id = reservation_of(program);

    assert_true(allocate(program, 30 * GIB));
    assert_true(resize(id, 60 * GIB));
    assert_true(allocate(program, 30 * GIB));
    assert_true(release(id));
    restart();
    assert_available(BOB, 20 * GIB);
}

static void a_job_whose_counters_are_lost_counts_in_full_until_it_attaches_again(void **)
{
    struct program *program = start(ALICE);

    assert_true(allocate(program, 60 * GIB));
    deallocate(program, 50 * GIB);
    restart_without_counters();
    assert_in_range(available_to(BOB), 0, 20 * GIB);
    restart();
    assert_in_range(available_to(BOB), 0, 20 * GIB);
    assert_true(attach(program));
    assert_available(BOB, 70 * GIB);
    restart();
    assert_available(BOB, 70 * GIB);
}

static void lost_counters_do_not_give_a_job_its_reservation_twice(void **)
{
    struct program *parent = run(ALICE, 30 * GIB);
    struct program *first = start_child(parent);
    struct program *second = start_child(parent);

    assert_true(allocate(first, 28 * GIB));
    restart_without_counters();
    assert_in_range(fill(second), 0, 2 * GIB);
    assert_true(attach(first));
    assert_int_equal(fill(second), 2 * GIB);
}

static void charges_lost_in_a_job_that_has_ended_are_counted_once_in_the_next(void **)
{
    struct program *program = run(ALICE, 30 * GIB);
    const char *inner = reserve(program, 10 * GIB);

    assert_true(allocate(program, 8 * GIB));
    restart_without_counters();
    assert_true(release(inner));
    assert_true(attach(program));
    assert_int_equal(fill(program), 30 * GIB);
}

static void a_record_that_cannot_be_right_is_refused(void **)
{
    struct stored_grant grant = {.device = FIRST, .size = GIB};
    struct snapshot good = {
        .id = "0123456789abcdef", .serial = 9, .uid = ALICE, .name = "free", .grants = {&grant, 1}};
    struct snapshot bad[] = {good, good, good, good, good};

    bad[0].id = "not an id";
    bad[1].id = reserve_named(ALICE, "taken", GIB);
    bad[2].name = "taken";
    bad[3].serial = 0;
    bad[4].grants.count = 0;
    assert_null(restore_check(&fake.ledger, &good));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(restore_check(&fake.ledger, &bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(a_reservation_that_cannot_be_stored_is_not_made),
        LEDGER_TEST(a_resize_or_release_that_cannot_be_stored_changes_nothing),
        LEDGER_TEST(a_join_that_cannot_be_stored_leaves_the_process_where_it_was),
        LEDGER_TEST(a_failed_release_leaves_the_whole_family),
        LEDGER_TEST(a_nested_reservation_leaves_nothing_whichever_write_fails),
        LEDGER_TEST(reservations_come_back_with_their_names_and_expiry),
        LEDGER_TEST(a_request_that_is_repeated_after_a_restart_is_granted_once),
        LEDGER_TEST(nested_jobs_come_back_with_their_limits),
        LEDGER_TEST(a_process_is_still_in_the_job_that_it_entered_last),
        LEDGER_TEST(what_a_process_reserved_for_itself_still_adds_up),
        LEDGER_TEST(a_job_whose_processes_ended_meanwhile_is_gone),
        LEDGER_TEST(the_pool_is_still_shared),
        LEDGER_TEST(memory_that_outlasted_its_reservation_still_counts),
        LEDGER_TEST(memory_that_was_taken_after_a_resize_still_counts),
        LEDGER_TEST(a_job_whose_counters_are_lost_counts_in_full_until_it_attaches_again),
        LEDGER_TEST(lost_counters_do_not_give_a_job_its_reservation_twice),
        LEDGER_TEST(charges_lost_in_a_job_that_has_ended_are_counted_once_in_the_next),
        LEDGER_TEST(a_record_that_cannot_be_right_is_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
