/* How measurements turn into a charge for the driver's overhead. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "client/enforce/budget/usage.h"

#define ESTIMATE 600
#define CONTEXT 518

static const struct budget_charge lazy = {.size = 5000, .lazy = true};
static const struct budget_charge eager = {.size = 5000};

static struct usage with_context(maybe_u64 used)
{
    struct usage usage = {.estimate = ESTIMATE, .opening = 1};

    assert_int_equal(usage_total(&usage), ESTIMATE);
    usage_end_context(&usage, usage_mark(&usage), used);
    return usage;
}

static void a_measurement_replaces_the_estimate(void **)
{
    struct usage usage = with_context(known(CONTEXT));

    assert_int_equal(usage_total(&usage), CONTEXT);
    usage_measure(&usage, usage_mark(&usage), known(3), true);
    assert_int_equal(usage_total(&usage), 3);
}

static void with_no_measurement_the_estimate_counts_once(void **)
{
    struct usage usage = with_context(UNKNOWN);

    usage.opening++;
    assert_int_equal(usage_total(&usage), ESTIMATE);
    usage_end_context(&usage, usage_mark(&usage), UNKNOWN);
    assert_int_equal(usage_total(&usage), ESTIMATE);
}

static void untouched_buffers_do_not_hide_a_second_context(void **)
{
    struct usage usage = with_context(known(CONTEXT));

    usage_add(&usage, &lazy);
    usage_measure(&usage, usage_mark(&usage), known(CONTEXT), false);
    assert_int_equal(usage_total(&usage), lazy.size + ESTIMATE);
    usage.opening++;
    usage_end_context(&usage, usage_mark(&usage), known(CONTEXT + CONTEXT));
    assert_int_equal(usage_total(&usage), lazy.size + CONTEXT + CONTEXT);
}

static void memory_on_its_way_out_is_not_taken_for_code(void **)
{
    struct usage usage = with_context(known(CONTEXT));

    usage_add(&usage, &lazy);
    usage_add(&usage, &lazy);
    usage_remove(&usage, &lazy);
    usage_measure(&usage, usage_mark(&usage), known(CONTEXT + 2 * lazy.size), true);
    assert_int_equal(usage_total(&usage), CONTEXT + 2 * lazy.size);
    usage_measure(&usage, usage_mark(&usage), known(CONTEXT + lazy.size), false);
    assert_int_equal(usage_total(&usage), ESTIMATE + lazy.size);
}

static void an_allocation_under_way_does_not_hide_the_context(void **)
{
    struct usage usage = with_context(known(CONTEXT));

    usage_add(&usage, &eager);
    usage_measure(&usage, usage_mark(&usage), known(CONTEXT), false);
    assert_int_equal(usage_total(&usage), eager.size + CONTEXT);
    usage_set_live(&usage, &eager, true);
    usage_measure(&usage, usage_mark(&usage), known(eager.size + 100), false);
    assert_int_equal(usage_total(&usage), eager.size + 100);
}

static void unmeasured_memory_counts_on_top(void **)
{
    struct usage usage = with_context(known(CONTEXT));

    usage_add(&usage, &(struct budget_charge){.size = 5000, .unmeasured = true});
    usage_measure(&usage, usage_mark(&usage), known(2000), false);
    assert_int_equal(usage_total(&usage), 7000);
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

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
