/* On which devices a request is granted, and what counts against them. */
#include "tests/unit/fake_clients.h"

static void measure_from_now_on(void)
{
    fake.source = SOURCE_NVML;
    reload();
    measure();
}

static void the_emptiest_card_is_chosen(void **)
{
    add_card(60 * GIB);
    assert_int_equal(granted_on(reserve(start(ALICE), 30 * GIB), 0), 30 * GIB);
    assert_int_equal(granted_on(reserve(start(ALICE), 30 * GIB), 1), 30 * GIB);
    assert_int_equal(granted_on(reserve(start(ALICE), 30 * GIB), 0), 30 * GIB);
    assert_null(reserve(start(ALICE), 30 * GIB + 1));
    assert_int_equal(fake.fault.available.value, 30 * GIB);
}

static void the_choice_keeps_to_the_cards_offered(void **)
{
    add_card(10 * GIB);
    assert_int_equal(
        granted_on(ask(start(ALICE), .size = GIB, .among = NAMES("gone", SECOND))->id, 1), GIB);
    assert_null(ask(start(ALICE), .size = 10 * GIB, .among = NAMES(SECOND))->id);
}

static void a_card_on_which_the_user_is_at_the_cap_is_passed_over(void **)
{
    add_card(20 * GIB);
    set_cap(ALICE, 10 * GIB);
    assert_int_equal(granted_on(reserve(start(ALICE), 10 * GIB), 0), 10 * GIB);
    assert_int_equal(granted_on(reserve(start(ALICE), 10 * GIB), 1), 10 * GIB);
}

static void a_card_that_the_user_cannot_open_is_not_theirs_to_take(void **)
{
    add_card(10 * GIB);
    fake.closed_card = FIRST;
    assert_int_equal(granted_on(reserve(start(ALICE), GIB), 1), GIB);
    assert_available(ALICE, 0);
    assert_int_equal(fake.fault.kind, FAULT_PERMISSION_DENIED);
    assert_int_equal(fill(start(ALICE)), 0);
    assert_available(ROOT, 80 * GIB);
}

static void several_cards_are_all_or_nothing(void **)
{
    add_card(10 * GIB);
    assert_null(ask(start(ALICE), .size = 11 * GIB, .devices = NAMES(FIRST, SECOND))->id);
    assert_available(BOB, 80 * GIB);

    const char *id =
        ask(start(ALICE), .size = GIB, .devices = NAMES(FIRST, SECOND), .take_all = true)->id;
    assert_int_equal(granted_on(id, 0), 80 * GIB);
    assert_int_equal(granted_on(id, 1), 10 * GIB);
}

static void a_card_must_exist_and_be_named_once(void **)
{
    assert_int_equal(ask(start(ALICE), .size = GIB, .devices = NAMES(SECOND))->fault.kind,
                     FAULT_NO_SUCH_DEVICE);
    assert_int_equal(ask(start(ALICE), .size = GIB, .devices = NAMES(FIRST, FIRST))->fault.kind,
                     FAULT_INVALID_PARAMETER);
}

static void a_job_keeps_to_its_card_and_so_do_those_inside_it(void **)
{
    struct program *outer = run(ALICE, 70 * GIB);

    add_card(80 * GIB);
    assert_int_equal(granted_on(reserve(start_child(outer), GIB), 0), GIB);
    outer->card = 1;
    assert_int_equal(fill(outer), 0);
}

static void a_card_that_comes_back_is_still_promised(void **)
{
    add_card(10 * GIB);
    assert_non_null(ask(start(ALICE), .size = 6 * GIB, .devices = NAMES(SECOND))->id);
    fake.world.probed.trials[TRIAL_UNTOUCHED].count--;
    reload();
    add_card(10 * GIB);
    assert_null(ask(start(BOB), .size = 4 * GIB + 1, .devices = NAMES(SECOND))->id);
    assert_non_null(ask(start(BOB), .size = 4 * GIB, .devices = NAMES(SECOND))->id);
}

static void devices_in_host_memory_share_what_the_host_has(void **)
{
    fake.source = SOURCE_HOST;
    fake.host_available = known(50 * GIB);
    add_card(80 * GIB);
    assert_null(ask(start(ALICE), .size = 25 * GIB + 1, .devices = NAMES(FIRST, SECOND))->id);
    assert_non_null(ask(start(ALICE), .size = 30 * GIB, .devices = NAMES(SECOND))->id);
    assert_available(BOB, 20 * GIB);
}

static void use_outside_any_job_is_not_promised(void **)
{
    start(BOB)->touched[0] = 30 * GIB;
    measure_from_now_on();
    assert_available(ALICE, 50 * GIB);
    assert_int_equal(fill(start(ALICE)), 50 * GIB);
}

static void a_job_counts_as_the_larger_of_its_reservation_and_its_use(void **)
{
    struct program *child = start_child(run(ALICE, 10 * GIB));

    child->touched[0] = 6 * GIB;
    measure_from_now_on();
    assert_available(BOB, 70 * GIB);
    child->touched[0] = 25 * GIB;
    measure();
    assert_available(BOB, 55 * GIB);
}

static void memory_counts_once_before_and_after_it_is_touched(void **)
{
    struct program *program = start(ALICE);

    measure_from_now_on();
    assert_true(allocate(program, 60 * GIB));
    measure();
    assert_available(BOB, 20 * GIB);
    program->touched[0] = 60 * GIB;
    measure();
    assert_available(BOB, 20 * GIB);
}

static void nothing_is_promised_on_a_card_until_it_is_measured(void **)
{
    fake.source = SOURCE_NVML;
    reload();
    assert_null(reserve(start(ALICE), 1));
    assert_false(fake.fault.available.known);
    measure();
    assert_available(ALICE, 80 * GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(the_emptiest_card_is_chosen),
        LEDGER_TEST(the_choice_keeps_to_the_cards_offered),
        LEDGER_TEST(a_card_on_which_the_user_is_at_the_cap_is_passed_over),
        LEDGER_TEST(a_card_that_the_user_cannot_open_is_not_theirs_to_take),
        LEDGER_TEST(several_cards_are_all_or_nothing),
        LEDGER_TEST(a_card_must_exist_and_be_named_once),
        LEDGER_TEST(a_job_keeps_to_its_card_and_so_do_those_inside_it),
        LEDGER_TEST(a_card_that_comes_back_is_still_promised),
        LEDGER_TEST(devices_in_host_memory_share_what_the_host_has),
        LEDGER_TEST(use_outside_any_job_is_not_promised),
        LEDGER_TEST(a_job_counts_as_the_larger_of_its_reservation_and_its_use),
        LEDGER_TEST(memory_counts_once_before_and_after_it_is_touched),
        LEDGER_TEST(nothing_is_promised_on_a_card_until_it_is_measured),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
