#include <setjmp.h>
#include <stdarg.h>

#include "daemon/helpers/verify/search.h"

#include <cmocka.h>

#define BOUND (80 * GIB)
#define REPORTED (20 * GIB + 3)

/* Returns how many trials it took on a device where `truth` is the most that works. */
static unsigned run(struct search *search, uint64_t truth)
{
    unsigned trials = 0;

    *search = (struct search){.bound = BOUND, .reported = REPORTED, .works = 64 * MIB};
    for (uint64_t size; (size = search_next(search)); trials++) {
        assert_in_range(size, search->works + 1, BOUND);
        search_record(search, size, size <= truth);
    }
    return trials;
}

static void the_answer_is_close_and_never_too_high(void **)
{
    struct search search;

    for (uint64_t truth = 64 * MIB; truth < BOUND; truth += 37 * MIB + 1) {
        assert_in_range(run(&search, truth), 1, 15);
        assert_in_range(search.works, truth - BOUND / 2048, truth);
    }
}

static void the_usual_answers_are_exact_and_quick(void **)
{
    struct search search;

    assert_int_equal(run(&search, BOUND), 1);
    assert_false(search.fails.known);
    assert_int_equal(run(&search, REPORTED), 4);
    assert_int_equal(search.works, REPORTED);
    assert_int_equal(run(&search, BOUND - MIB), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_is_close_and_never_too_high),
        cmocka_unit_test(the_usual_answers_are_exact_and_quick),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
