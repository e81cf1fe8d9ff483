/* The queue neither starves a waiter nor freezes a card. */
#include "tests/unit/fake_clients.h"

static struct ticket *wait_for(uint64_t uid, uint64_t size)
{
    return ask(start(uid), .size = size, .wait_ms = known(HOUR_MS));
}

static struct ticket *wait_again(struct program *caller, uint64_t size)
{
    const char *token = arena_printf(&fake.world.arena, "%u", (unsigned)caller->pid);

    return ask(caller, .size = size, .token = token, .wait_ms = known(HOUR_MS));
}

static void waiters_are_served_in_order(void **)
{
    struct program *holder = run(ALICE, 80 * GIB);
    struct ticket *first = wait_for(BOB, 50 * GIB);
    struct ticket *second = wait_for(ALICE, 50 * GIB);

    assert_true(is_waiting(first));
    finish(holder);
    assert_non_null(first->id);
    assert_true(is_waiting(second));
    finish(first->caller);
    assert_non_null(second->id);
}

static void a_waiter_that_a_service_keeps_out_holds_nobody_up(void **)
{
    assert_non_null(reserve_named(ROOT, "service", 40 * GIB));
    assert_true(is_waiting(wait_for(ALICE, 60 * GIB)));
    assert_available(BOB, 40 * GIB);
    assert_int_equal(fill(start(BOB)), 40 * GIB);
}

static void a_process_that_waits_for_its_own_memory_holds_nobody_up(void **)
{
    struct program *program = start(ALICE);

    assert_non_null(reserve(program, 45 * GIB));
    assert_true(is_waiting(ask(program, .size = 45 * GIB, .wait_ms = known(HOUR_MS))));
    assert_available(BOB, 35 * GIB);
}

static void a_waiter_that_its_cap_keeps_out_holds_nobody_up(void **)
{
    set_cap(ALICE, 50 * GIB);
    run(ALICE, 20 * GIB);
    assert_true(is_waiting(wait_for(ALICE, 40 * GIB)));
    run(BOB, 30 * GIB);
    assert_available(BOB, 30 * GIB);
}

static void a_waiter_holds_others_up_once_only_later_arrivals_are_in_its_way(void **)
{
    struct program *earlier = run(ALICE, 40 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);
    struct program *later = run(ALICE, 30 * GIB);

    assert_available(ALICE, 10 * GIB);
    finish(earlier);
    assert_true(is_waiting(waiter));
    assert_available(ALICE, 0);
    finish(later);
    assert_non_null(waiter->id);
    assert_available(ALICE, 20 * GIB);
}

static void jobs_with_no_reservation_count_as_arrivals(void **)
{
    struct program *earlier = run(ALICE, 40 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);
    struct program *later = run(ALICE, 0);

    assert_true(allocate(later, 30 * GIB));
    finish(earlier);
    assert_int_equal(told_limit(start(ALICE)), 0);
    assert_int_equal(fill(start(ALICE)), 0);
    deallocate(later, 10 * GIB - 1);
    pass_time(1000);
    assert_true(is_waiting(waiter));
    deallocate(later, 1);
    pass_time(1000);
    assert_non_null(waiter->id);
}

static void a_job_that_came_before_the_waiter_may_still_grow(void **)
{
    struct program *pooled = run(ALICE, 0);
    struct program *earlier = run(ALICE, 40 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);

    run(ALICE, 30 * GIB);
    finish(earlier);
    assert_true(is_waiting(waiter));
    assert_int_equal(fill(pooled), 50 * GIB);
}

static void memory_freed_unseen_goes_to_the_waiter_before_a_newcomer(void **)
{
    struct program *pooled = start(ALICE);

    assert_true(allocate(pooled, 70 * GIB));

    struct ticket *waiter = wait_for(BOB, 60 * GIB);
    deallocate(pooled, 70 * GIB);
    assert_null(reserve(start(ALICE), 60 * GIB));
    assert_non_null(waiter->id);
}

static void a_resize_does_not_jump_the_queue(void **)
{
    struct program *earlier = run(ALICE, 40 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);
    struct program *later = run(ALICE, 30 * GIB);

    finish(earlier);
    assert_false(resize(reservation_of(later), 31 * GIB));
    assert_true(resize(reservation_of(later), 20 * GIB));
    assert_non_null(waiter->id);
}

static void a_waiter_for_any_card_holds_up_only_one(void **)
{
    add_card(80 * GIB);

    struct program *earlier = run(ALICE, 40 * GIB);
    struct program *other_earlier = run(ALICE, 40 * GIB);
    assert_true(is_waiting(wait_for(BOB, 60 * GIB)));
    run(ALICE, 35 * GIB);
    run(ALICE, 30 * GIB);
    finish(other_earlier);
    finish(earlier);
    assert_available(ALICE, 45 * GIB);
    assert_null(ask(start(ALICE), .size = 1, .devices = NAMES(SECOND))->id);
}

static void arrivals_on_a_device_that_shares_its_memory_do_not_starve_a_waiter(void **)
{
    struct program *earlier = start(ALICE);

    fake.source = SOURCE_HOST;
    fake.host_available = known(80 * GIB);
    add_card(80 * GIB);
    assert_non_null(ask(earlier, .size = 40 * GIB, .devices = NAMES(SECOND))->id);
    assert_true(is_waiting(
        ask(start(BOB), .size = 60 * GIB, .devices = NAMES(FIRST), .wait_ms = known(HOUR_MS))));
    assert_non_null(ask(start(ALICE), .size = 30 * GIB, .devices = NAMES(SECOND))->id);
    finish(earlier);
    assert_null(ask(start(ALICE), .size = 30 * GIB, .devices = NAMES(SECOND))->id);
}

static void a_waiter_that_leaves_holds_nobody_up(void **)
{
    struct program *earlier = run(ALICE, 40 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);

    run(ALICE, 30 * GIB);
    finish(earlier);

    struct ticket *behind = wait_for(ALICE, 10 * GIB);
    assert_true(is_waiting(behind));
    queue_withdraw(&fake.ledger, &waiter->request);
    refresh();
    assert_non_null(behind->id);
    assert_available(ALICE, 40 * GIB);
}

static void a_wait_ends_at_its_deadline(void **)
{
    run(ALICE, 70 * GIB);

    struct ticket *patient = wait_for(BOB, 20 * GIB);
    struct ticket *hasty = ask(start(BOB), .size = 20 * GIB, .wait_ms = known(1234));
    pass_time(1233);
    assert_true(is_waiting(hasty));
    pass_time(1);
    assert_int_equal(hasty->fault.kind, FAULT_NOT_ENOUGH_MEMORY);
    assert_int_equal(hasty->fault.available.value, 10 * GIB);
    assert_true(is_waiting(patient));
}

static void an_expiry_serves_a_waiter_whose_ttl_starts_then(void **)
{
    assert_non_null(ask(start(ALICE), .size = 80 * GIB, .ttl_ms = known(1234))->id);

    struct ticket *waiter =
        ask(start(BOB), .size = GIB, .ttl_ms = known(500), .wait_ms = known(HOUR_MS));
    pass_time(1233);
    assert_true(is_waiting(waiter));
    pass_time(500);
    assert_true(exists(waiter->id));
    pass_time(1);
    assert_false(exists(waiter->id));
}

static void what_can_never_fit_does_not_wait(void **)
{
    assert_int_equal(wait_for(ALICE, 80 * GIB + 1)->fault.kind, FAULT_NOT_ENOUGH_MEMORY);
    run(ALICE, 40 * GIB);

    struct ticket *waiter = wait_for(BOB, 60 * GIB);
    set_heap_size(50 * GIB);
    assert_int_equal(waiter->fault.kind, FAULT_NOT_ENOUGH_MEMORY);
}

static void a_waiter_is_refused_once_only_admins_may_reserve(void **)
{
    run(ROOT, 80 * GIB);

    struct ticket *waiter = wait_for(BOB, GIB);
    fake.world.config.admins_reserve = true;
    reload();
    assert_int_equal(waiter->fault.kind, FAULT_PERMISSION_DENIED);
}

static void a_waiter_inside_a_job_ends_with_that_job(void **)
{
    const char *outer = reserve_named(ALICE, "outer", 10 * GIB);

    assert_non_null(ask(start(ALICE), .size = 10 * GIB, .parent = outer)->id);

    struct ticket *waiter =
        ask(start(ALICE), .size = GIB, .parent = outer, .wait_ms = known(HOUR_MS));
    assert_available(BOB, 70 * GIB);
    assert_true(release(outer));
    assert_int_equal(waiter->fault.kind, FAULT_NO_SUCH_RESERVATION);
}

static void on_a_measured_card_a_waiter_is_served_only_on_a_fresh_sample(void **)
{
    struct program *holder = run(ALICE, 80 * GIB);
    struct ticket *waiter = wait_for(BOB, 60 * GIB);

    fake.source = SOURCE_NVML;
    reload();
    measure();
    assert_true(release(reservation_of(holder)));
    assert_true(is_waiting(waiter));
    assert_true(fake.ledger.queue.needs_sample);
    measure();
    assert_non_null(waiter->id);
}

static void order_survives_a_restart(void **)
{
    struct program *holder = run(ALICE, 80 * GIB);
    struct ticket *waiters[8];

    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = wait_again(start(BOB), 50 * GIB);
    restart();
    finish(holder);

    struct ticket *newcomer = wait_for(ALICE, 50 * GIB);
    for (size_t i = COUNT_OF(waiters); i-- > 0;)
        waiters[i] = wait_again(waiters[i]->caller, 50 * GIB);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        assert_non_null(waiters[i]->id);
        finish(waiters[i]->caller);
    }
    assert_non_null(newcomer->id);
}

static void a_waiter_that_does_not_come_back_holds_others_up_only_briefly(void **)
{
    run(ALICE, 70 * GIB);
    wait_again(start(BOB), 50 * GIB);
    restart();

    struct ticket *newcomer = wait_for(ALICE, 10 * GIB);
    assert_true(is_waiting(newcomer));
    pass_time(3000);
    assert_non_null(newcomer->id);
}

static void a_waiter_that_comes_back_late_still_has_its_place(void **)
{
    struct program *holder = run(ALICE, 80 * GIB);
    struct ticket *slow = wait_again(start(BOB), 50 * GIB);

    restart();
    pass_time(10000);

    struct ticket *newcomer = wait_for(ALICE, 50 * GIB);
    slow = wait_again(slow->caller, 50 * GIB);
    finish(holder);
    assert_non_null(slow->id);
    assert_true(is_waiting(newcomer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(waiters_are_served_in_order),
        LEDGER_TEST(a_waiter_that_a_service_keeps_out_holds_nobody_up),
        LEDGER_TEST(a_process_that_waits_for_its_own_memory_holds_nobody_up),
        LEDGER_TEST(a_waiter_that_its_cap_keeps_out_holds_nobody_up),
        LEDGER_TEST(a_waiter_holds_others_up_once_only_later_arrivals_are_in_its_way),
        LEDGER_TEST(jobs_with_no_reservation_count_as_arrivals),
        LEDGER_TEST(a_job_that_came_before_the_waiter_may_still_grow),
        LEDGER_TEST(memory_freed_unseen_goes_to_the_waiter_before_a_newcomer),
        LEDGER_TEST(a_resize_does_not_jump_the_queue),
        LEDGER_TEST(a_waiter_for_any_card_holds_up_only_one),
        LEDGER_TEST(arrivals_on_a_device_that_shares_its_memory_do_not_starve_a_waiter),
        LEDGER_TEST(a_waiter_that_leaves_holds_nobody_up),
        LEDGER_TEST(a_wait_ends_at_its_deadline),
        LEDGER_TEST(an_expiry_serves_a_waiter_whose_ttl_starts_then),
        LEDGER_TEST(what_can_never_fit_does_not_wait),
        LEDGER_TEST(a_waiter_is_refused_once_only_admins_may_reserve),
        LEDGER_TEST(a_waiter_inside_a_job_ends_with_that_job),
        LEDGER_TEST(on_a_measured_card_a_waiter_is_served_only_on_a_fresh_sample),
        LEDGER_TEST(order_survives_a_restart),
        LEDGER_TEST(a_waiter_that_does_not_come_back_holds_others_up_only_briefly),
        LEDGER_TEST(a_waiter_that_comes_back_late_still_has_its_place),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
