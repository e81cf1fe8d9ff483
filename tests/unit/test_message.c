#include <setjmp.h>
#include <stdarg.h>

#include "proto/message.h"

#include <cmocka.h>
#include <json.h>

static bool parses(const char *text, size_t length)
{
    const char *why;
    struct json_object *message = message_parse(text, length, &why);
    bool parsed = message;

    assert_true(parsed == !why);
    json_object_put(message);
    return parsed;
}

static struct json_object *parse(const char *text)
{
    const char *why;
    struct json_object *message = message_parse(text, strlen(text), &why);

    assert_non_null(message);
    return message;
}

static void only_one_whole_object_parses(void **)
{
    static const char *const good[] = {"{}", " {} \r\n", "{\"a\":\"\\\\u0000\"}"};
    static const char *const bad[] = {"",
                                      "[]",
                                      "1",
                                      "null",
                                      "{",
                                      "{}{}",
                                      "{} x",
                                      "{\"a\":1,}",
                                      "{/**/}",
                                      "{\"a\":\"\xc0\xaf\"}",
                                      "{\"a\\u0000z\":1}"};

    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(parses(good[i], strlen(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parses(bad[i], strlen(bad[i])));
    assert_false(parses("{}\0", 3));
}

static bool parses_at_depth(size_t depth)
{
    char text[4 * MESSAGE_MAX_DEPTH];
    char *end = stpcpy(text, "{\"a\":");

    for (size_t i = 0; i < 2 * (depth - 1); i++)
        *end++ = i < depth - 1 ? '[' : ']';
    *end++ = '}';
    return parses(text, (size_t)(end - text));
}

static void depth_is_limited(void **)
{
    assert_true(parses_at_depth(MESSAGE_MAX_DEPTH));
    assert_false(parses_at_depth(MESSAGE_MAX_DEPTH + 1));
}

static void a_call_is_one_line_and_opens_again(void **)
{
    struct json_object *sent =
        message_new_call(&method_resize, &(struct resize_request){.id = "a/\n", .size = 7}, true);
    struct call_envelope call;
    struct fault fault;
    size_t length;

    assert_string_equal(message_print(sent, &length), "{\"method\":\"io.gpumem.Resize\","
                                                      "\"parameters\":{\"id\":\"a/\\n\",\"size\":7,"
                                                      "\"name\":null,\"uid\":null},\"more\":true}");
    assert_true(message_open_call(sent, &call, &fault));
    assert_string_equal(call.method, "io.gpumem.Resize");
    assert_true(call.more && !call.oneway && call.parameters);
    json_object_put(sent);
}

static void a_bad_envelope_names_its_member(void **)
{
    static const char *const cases[][2] = {
        {"{}", "\"method\""},
        {"{\"method\":\"a\",\"more\":1}", "\"more\""},
        {"{\"method\":\"a\",\"parameters\":[]}", "\"parameters\""},
        {"{\"method\":\"a\",\"params\":{}}", "\"params\""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_object *message = parse(cases[i][0]);
        struct call_envelope call;
        struct fault fault;

        assert_false(message_open_call(message, &call, &fault));
        assert_int_equal(fault.kind, FAULT_INVALID_REQUEST);
        assert_non_null(strstr(fault.message, cases[i][1]));
        json_object_put(message);
    }
}

static enum fault_kind open_count(struct json_object *message, uint64_t *number, bool *continues)
{
    struct fault fault = {};
    struct count count = {};
    bool opened = message_open_reply(message, &count_type, &count, continues, &fault);

    assert_true(opened == (fault.kind == FAULT_NONE));
    *number = count.count;
    json_object_put(message);
    return fault.kind;
}

static void a_reply_is_a_record_or_a_fault(void **)
{
    struct json_object *good = message_new_reply(&count_type, &(struct count){"why", 3}, true);
    uint64_t number;
    bool continues;

    assert_int_equal(open_count(good, &number, &continues), FAULT_NONE);
    assert_true(number == 3 && continues);
    assert_int_equal(open_count(parse("{\"error\":\"io.gpumem.NotReady\"}"), &number, &continues),
                     FAULT_NOT_READY);
    assert_int_equal(open_count(parse("{\"parameters\":{}}"), &number, &continues),
                     FAULT_BAD_REPLY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_whole_object_parses),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(a_call_is_one_line_and_opens_again),
        cmocka_unit_test(a_bad_envelope_names_its_member),
        cmocka_unit_test(a_reply_is_a_record_or_a_fault),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
