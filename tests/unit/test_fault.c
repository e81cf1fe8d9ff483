#include <setjmp.h>
#include <stdarg.h>

#include "proto/fault.h"
#include "proto/text.h"

#include <json.h>

/* cmocka has a macro named fail, so it comes last, and ours is called as (fail). */
#include <cmocka.h>

static struct fault sent_and_received(const struct fault *sent)
{
    struct json_object *reply = fault_encode(sent);
    struct fault received;

    fault_decode(json_object_get_string(json_object_object_get(reply, "error")),
                 json_object_object_get(reply, "parameters"), &received);
    json_object_put(reply);
    return received;
}

static void every_kind_that_travels_arrives(void **)
{
    for (enum fault_kind kind = FAULT_NONE + 1; kind < FAULT_NO_DAEMON; kind++) {
        struct fault fault = {.kind = kind, .subject = "it", .message = "why"};

        fault = sent_and_received(&fault);
        assert_int_equal(fault.kind, kind);
        assert_true(fault.message[0] && !strstr(fault.message, "(null)"));
        assert_null(strchr(fault_name(kind), '.'));
    }
}

static void particulars_arrive_too(void **)
{
    struct fault fault = {.kind = FAULT_NOT_ENOUGH_MEMORY, .message = "full", .requested = 5};

    fault = sent_and_received(&fault);
    assert_true(fault.requested == 5 && !fault.available.known);
    assert_string_equal(fault.message, "full");

    assert_false(fail_limit(&fault, "heap_size", "over by %d", 3));
    fault = sent_and_received(&fault);
    assert_string_equal(fault.subject, "heap_size");
    assert_string_equal(fault.message, "over by 3");

    assert_false(fail_about(&fault, FAULT_NO_SUCH_DEVICE, "gpu7"));
    fault = sent_and_received(&fault);
    assert_string_equal(fault.message, "no such device: gpu7");
}

static void an_unknown_error_is_a_bad_reply(void **)
{
    struct fault fault;

    fault_decode("io.gpumem.Newer", nullptr, &fault);
    assert_int_equal(fault.kind, FAULT_BAD_REPLY);
    assert_non_null(strstr(fault.message, "io.gpumem.Newer"));
}

static void a_message_is_one_printable_line(void **)
{
    struct fault fault;

    (fail)(&fault, FAULT_CONFLICT, "a\n\x1b");
    (fail)(&fault, FAULT_CONFLICT, "while b: %s", fault.message);
    assert_string_equal(fault.message, "while b: a??");

    (fail)(&fault, FAULT_CONFLICT, "%*s\u20ac", (int)sizeof(fault.message) - 3, "");
    assert_true(text_is_printable(fault.message));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_that_travels_arrives),
        cmocka_unit_test(particulars_arrive_too),
        cmocka_unit_test(an_unknown_error_is_a_bad_reply),
        cmocka_unit_test(a_message_is_one_printable_line),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
