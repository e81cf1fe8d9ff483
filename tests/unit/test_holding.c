/* How measurements turn into a charge for the driver's overhead. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "client/enforce/budget/holding.h"

#define ESTIMATE 600
#define CONTEXT 518

static const struct budget_charge lazy = {.size = 5000, .lazy = true};
static const struct budget_charge eager = {.size = 5000};

static struct holding with_context(maybe_u64 used)
{
    struct holding holding = {.estimate = ESTIMATE, .opening = 1};

    assert_int_equal(holding_total(&holding), ESTIMATE);
    holding_end_context(&holding, used);
    return holding;
}

static void a_measurement_replaces_the_estimate(void **state)
{
    struct holding holding = with_context(known(CONTEXT));

    (void)state;
    assert_int_equal(holding_total(&holding), CONTEXT);
    holding_measure(&holding, known(3), true);
    assert_int_equal(holding_total(&holding), 3);
}

static void with_no_measurement_the_estimate_counts_once(void **state)
{
    struct holding holding = with_context(UNKNOWN);

    (void)state;
    holding.opening++;
    assert_int_equal(holding_total(&holding), ESTIMATE);
    holding_end_context(&holding, UNKNOWN);
    assert_int_equal(holding_total(&holding), ESTIMATE);
}

static void untouched_buffers_do_not_hide_a_second_context(void **state)
{
    struct holding holding = with_context(known(CONTEXT));

    (void)state;
    holding_add(&holding, &lazy);
    holding_measure(&holding, known(CONTEXT), false);
    assert_int_equal(holding_total(&holding), lazy.size + ESTIMATE);
    holding.opening++;
    holding_end_context(&holding, known(CONTEXT + CONTEXT));
    assert_int_equal(holding_total(&holding), lazy.size + CONTEXT + CONTEXT);
}

static void memory_on_its_way_out_is_not_taken_for_code(void **state)
{
    struct holding holding = with_context(known(CONTEXT));

    (void)state;
    holding_add(&holding, &lazy);
    holding_add(&holding, &lazy);
    holding_remove(&holding, &lazy);
    holding_measure(&holding, known(CONTEXT + 2 * lazy.size), true);
    assert_int_equal(holding_total(&holding), CONTEXT + 2 * lazy.size);
    holding_measure(&holding, known(CONTEXT + lazy.size), false);
    assert_int_equal(holding_total(&holding), ESTIMATE + lazy.size);
}

static void an_allocation_under_way_does_not_hide_the_context(void **state)
{
    struct holding holding = with_context(known(CONTEXT));

    (void)state;
    holding_add(&holding, &eager);
    holding_measure(&holding, known(CONTEXT), false);
    assert_int_equal(holding_total(&holding), eager.size + CONTEXT);
    holding_set_live(&holding, &eager, true);
    holding_measure(&holding, known(eager.size + 100), false);
    assert_int_equal(holding_total(&holding), eager.size + 100);
}

static void unmeasured_memory_counts_on_top(void **state)
{
    struct holding holding = with_context(known(CONTEXT));

    (void)state;
    holding_add(&holding, &(struct budget_charge){.size = 5000, .unmeasured = true});
    holding_measure(&holding, known(2000), false);
    assert_int_equal(holding_total(&holding), 7000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_measurement_replaces_the_estimate),
        cmocka_unit_test(with_no_measurement_the_estimate_counts_once),
        cmocka_unit_test(untouched_buffers_do_not_hide_a_second_context),
        cmocka_unit_test(memory_on_its_way_out_is_not_taken_for_code),
        cmocka_unit_test(an_allocation_under_way_does_not_hide_the_context),
        cmocka_unit_test(unmeasured_memory_counts_on_top),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
