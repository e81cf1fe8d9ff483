#include <json.h>
#include <setjmp.h>
#include <stdarg.h>

#include "client/lib/question.h"
#include "proto/message.h"

#include <cmocka.h>

static void assert_prints_afresh(struct question **last, const struct fit_request *request)
{
    size_t length, expected_length;
    struct json_object *expected = message_new_call(&method_fit, request, false);

    assert_string_equal(question_print(last, &method_fit, request, false, &length),
                        message_print(expected, &expected_length));
    assert_int_equal(length, expected_length);
    json_object_put(expected);
}

static void any_difference_gives_other_text(void **state)
{
    const char *ids[] = {"a", "b"};
    const struct fit_request requests[] = {
        {0},
        {.size = 1},
        {.device = ""},
        {.device = "a"},
        {.platform = "a"},
        {.visible = {ids, 0}},
        {.visible = {ids, 1}},
        {.visible = {ids + 1, 1}},
        {.untouched = true},
        {.pointer_bits = {true, 0}},
        {.pointer_bits = {true, 32}},
    };
    struct question *last = NULL;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        for (size_t j = 0; j < COUNT_OF(requests); j++) {
            assert_prints_afresh(&last, &requests[i]);
            assert_prints_afresh(&last, &requests[j]);
        }
    question_free(last);
}

static void a_string_is_remembered_by_its_contents(void **state)
{
    char name[] = "a";
    struct fit_request request = {.device = name};
    struct question *last = NULL;

    (void)state;
    assert_prints_afresh(&last, &request);
    name[0] = 'b';
    assert_prints_afresh(&last, &request);
    question_free(last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_difference_gives_other_text),
        cmocka_unit_test(a_string_is_remembered_by_its_contents),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
