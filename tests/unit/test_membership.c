/* Which process is in which job, what nests in what, and when a job ends. */
#include "tests/unit/fake_clients.h"

static void descendants_are_in_the_job_and_strangers_are_not(void **)
{
    struct program *parent = run(ALICE, 10 * GIB);
    struct program *grandchild = start_child(start_child(parent));

    assert_non_null(job_of(parent));
    assert_ptr_equal(job_of(grandchild), job_of(parent));
    assert_null(job_of(start(ALICE)));
}

static void the_processes_of_a_job_share_one_budget(void **)
{
    struct program *parent = run(ALICE, 10 * GIB);

    assert_true(allocate(start_child(parent), 6 * GIB));
    assert_int_equal(fill(start_child(parent)), 4 * GIB);
    assert_available(BOB, 70 * GIB);
}

static void a_process_is_in_the_job_that_it_entered_last(void **)
{
    const char *one = reserve_named(ALICE, "one", 10 * GIB);
    const char *two = reserve_named(ALICE, "two", 20 * GIB);
    struct program *program = start(ALICE);

    assert_true(join(program, two));
    assert_true(join(program, one));
    assert_string_equal(reservation_of(program), one);
    assert_true(join(program, two));
    assert_string_equal(reservation_of(program), two);
    assert_true(release(two));
    assert_string_equal(reservation_of(program), one);
}

static void the_nearest_ancestor_decides(void **)
{
    struct program *parent = run(ALICE, 10 * GIB);
    struct program *child = start_child(parent);
    const char *other = reserve_named(ALICE, "other", 20 * GIB);

    assert_true(join(child, other));
    assert_int_equal(fill(start_child(child)), 20 * GIB);
    assert_int_equal(fill(start_child(parent)), 10 * GIB);
}

static void only_the_owner_or_an_admin_may_join(void **)
{
    const char *id = reserve_named(ALICE, "hers", 10 * GIB);

    assert_false(join(start(BOB), id));
    assert_int_equal(fake.fault.kind, FAULT_PERMISSION_DENIED);
    assert_true(join(start(ROOT), id));
}

static void a_job_ends_with_its_last_member(void **)
{
    struct program *maker = run(ALICE, 10 * GIB);
    struct program *other = start(ALICE);
    const char *id = reservation_of(maker);

    assert_true(join(other, id));
    finish(maker);
    assert_available(BOB, 70 * GIB);
    finish(other);
    assert_false(exists(id));
    assert_null(fake.ledger.jobs);
    assert_available(BOB, 80 * GIB);
}

static void an_orphan_that_has_attached_stays_in_the_job(void **)
{
    struct program *parent = run(ALICE, 10 * GIB);
    struct program *child = start_child(parent);

    assert_true(allocate(child, GIB));
    finish(parent);
    assert_int_equal(fill(child), 10 * GIB);
    assert_available(BOB, 70 * GIB);
}

static void a_named_reservation_outlasts_its_members(void **)
{
    const char *id = reserve_named(ALICE, "kept", 10 * GIB);
    struct program *program = start(ALICE);

    assert_true(join(program, id));
    assert_true(allocate(program, 10 * GIB));
    finish(program);
    assert_available(BOB, 70 * GIB);
    program = start(ALICE);
    assert_true(join(program, id));
    assert_int_equal(fill(program), 10 * GIB);
}

static void what_a_process_reserves_for_itself_adds_up(void **)
{
    struct program *program = start(ALICE);

    assert_non_null(reserve(program, 10 * GIB));
    assert_non_null(reserve(program, 5 * GIB));
    assert_int_equal(fill(program), 15 * GIB);
    assert_available(BOB, 65 * GIB);
}

static void one_of_those_can_be_joined_only_if_its_maker_can_spare_it(void **)
{
    struct program *maker = start(ALICE);
    struct program *other = start(ALICE);
    const char *id = reserve(maker, 5 * GIB);

    assert_non_null(reserve(maker, 10 * GIB));
    assert_true(allocate(maker, 10 * GIB + 1));
    assert_false(join(other, id));
    assert_int_equal(fake.fault.kind, FAULT_CONFLICT);
    deallocate(maker, 1);
    assert_true(join(other, id));
    assert_int_equal(fill(other), 5 * GIB);
    assert_int_equal(fill(maker), 10 * GIB);
}

static void a_reservation_made_inside_a_job_comes_out_of_it(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);

    assert_non_null(reserve(inner, 30 * GIB));
    assert_available(BOB, 40 * GIB);
    assert_null(reserve(start_child(outer), 10 * GIB + 1));
    assert_int_equal(fill(outer), 10 * GIB);
    assert_int_equal(fill(inner), 30 * GIB);
    finish(inner);
    assert_int_equal(fill(outer), 40 * GIB);
}

static void what_the_parent_has_allocated_cannot_be_reserved_inside_it(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);

    assert_true(allocate(outer, 35 * GIB));
    assert_null(reserve(start_child(outer), 5 * GIB + 1));
    assert_non_null(reserve(start_child(outer), 5 * GIB));
}

static void a_nested_job_keeps_its_parent_alive(void **)
{
    struct program *outer = run(ALICE, 40 * GIB);
    struct program *inner = start_child(outer);

    assert_non_null(reserve(inner, 10 * GIB));
    finish(outer);
    assert_available(BOB, 40 * GIB);
    finish(inner);
    assert_available(BOB, 80 * GIB);
}

static void a_parent_cannot_shrink_below_its_children_and_ends_them_with_itself(void **)
{
    const char *outer = reserve_named(ALICE, "outer", 40 * GIB);
    const char *inner = ask(start(ALICE), .size = 30 * GIB, .parent = outer)->id;

    assert_false(resize(outer, 30 * GIB - 1));
    assert_int_equal(fake.fault.kind, FAULT_CONFLICT);
    assert_true(resize(outer, 30 * GIB));
    assert_true(release(outer));
    assert_false(exists(inner));
    assert_available(BOB, 80 * GIB);
}

static void reservations_nest_eight_deep(void **)
{
    struct program *program = run(ALICE, GIB);

    for (int depth = 2; depth <= 8; depth++) {
        program = start_child(program);
        assert_true(join(program, reserve(program, GIB)));
    }
    assert_null(reserve(start_child(program), GIB));
    assert_string_equal(fake.fault.subject, "nesting");
    assert_int_equal(fill(program), GIB);
}

static void a_job_cannot_keep_the_limit_for_what_a_process_took_with_it(void **)
{
    struct program *leaver = run(ALICE, 0);
    struct program *stayer = start_child(leaver);

    assert_true(allocate(stayer, GIB));
    assert_true(allocate(leaver, 30 * GIB));
    assert_non_null(reserve_named(BOB, "promised", 40 * GIB));
    assert_non_null(reserve(leaver, GIB));
    assert_true(attach(leaver));
    assert_int_equal(fill(stayer), 10 * GIB);
}

static void a_process_leaves_a_reservation_only_if_its_memory_has_room_elsewhere(void **)
{
    struct program *program = run(ALICE, 40 * GIB);
    const char *small = reserve_named(ALICE, "small", 10 * GIB);
    const char *promised = reserve_named(BOB, "promised", 11 * GIB);

    assert_true(allocate(program, 30 * GIB));
    assert_false(join(program, small));
    assert_int_equal(fake.fault.kind, FAULT_CONFLICT);
    assert_true(resize(promised, 10 * GIB));
    assert_true(join(program, small));
}

static void a_process_that_leaves_needs_no_room_for_what_others_hold(void **)
{
    struct program *stayer = run(ALICE, 70 * GIB);
    struct program *leaver = start_child(stayer);
    const char *small = reserve_named(ALICE, "small", 10 * GIB);

    assert_true(allocate(stayer, 60 * GIB));
    assert_true(allocate(leaver, 4 * GIB));
    assert_true(join(leaver, small));
    assert_true(attach(leaver));
    assert_int_equal(fill(leaver), 10 * GIB);
    assert_int_equal(fill(stayer), 70 * GIB);
}

static void a_child_that_reserves_needs_room_for_what_it_took_of_its_parents(void **)
{
    struct program *parent = start(ALICE);
    struct program *child = start_child(parent);

    assert_non_null(reserve(parent, 40 * GIB));
    assert_non_null(reserve_named(BOB, "promised", 20 * GIB));
    assert_true(allocate(child, 30 * GIB));
    assert_null(reserve(child, GIB));
    deallocate(child, 10 * GIB);
    assert_non_null(reserve(child, GIB));
}

static void the_room_for_what_a_process_brings_is_kept_until_it_has(void **)
{
    struct program *program = run(ALICE, 40 * GIB);
    const char *small = reserve_named(ALICE, "small", 10 * GIB);

    assert_true(allocate(program, 30 * GIB));
    assert_true(join(program, small));
    assert_available(BOB, 10 * GIB);
    restart();
    assert_available(BOB, 10 * GIB);
    assert_true(attach(program));
    assert_available(BOB, 10 * GIB);
    deallocate(program, 30 * GIB);
    assert_available(BOB, 30 * GIB);
    assert_int_equal(fill(program), 10 * GIB);
}

static void memory_of_an_ended_job_leaves_its_parent_only_if_it_has_room_elsewhere(void **)
{
    struct program *program = run(ALICE, 70 * GIB);
    const char *small = reserve_named(ALICE, "small", 10 * GIB);
    const char *inner = reserve(program, 30 * GIB);

    assert_true(allocate(program, 30 * GIB));
    assert_true(release(inner));
    assert_false(join(program, small));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(descendants_are_in_the_job_and_strangers_are_not),
        LEDGER_TEST(the_processes_of_a_job_share_one_budget),
        LEDGER_TEST(a_process_is_in_the_job_that_it_entered_last),
        LEDGER_TEST(the_nearest_ancestor_decides),
        LEDGER_TEST(only_the_owner_or_an_admin_may_join),
        LEDGER_TEST(a_job_ends_with_its_last_member),
        LEDGER_TEST(an_orphan_that_has_attached_stays_in_the_job),
        LEDGER_TEST(a_named_reservation_outlasts_its_members),
        LEDGER_TEST(what_a_process_reserves_for_itself_adds_up),
        LEDGER_TEST(one_of_those_can_be_joined_only_if_its_maker_can_spare_it),
        LEDGER_TEST(a_reservation_made_inside_a_job_comes_out_of_it),
        LEDGER_TEST(what_the_parent_has_allocated_cannot_be_reserved_inside_it),
        LEDGER_TEST(a_nested_job_keeps_its_parent_alive),
        LEDGER_TEST(a_parent_cannot_shrink_below_its_children_and_ends_them_with_itself),
        LEDGER_TEST(reservations_nest_eight_deep),
        LEDGER_TEST(a_job_cannot_keep_the_limit_for_what_a_process_took_with_it),
        LEDGER_TEST(a_process_leaves_a_reservation_only_if_its_memory_has_room_elsewhere),
        LEDGER_TEST(a_process_that_leaves_needs_no_room_for_what_others_hold),
        LEDGER_TEST(a_child_that_reserves_needs_room_for_what_it_took_of_its_parents),
        LEDGER_TEST(the_room_for_what_a_process_brings_is_kept_until_it_has),
        LEDGER_TEST(memory_of_an_ended_job_leaves_its_parent_only_if_it_has_room_elsewhere),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
