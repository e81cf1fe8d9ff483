#include <setjmp.h>
#include <stdarg.h>

#include "proto/units.h"

#include <cmocka.h>

typedef const char *parser(const char *text, uint64_t *value);

static uint64_t parsed(parser *parse, const char *text)
{
    uint64_t value = 0;
    const char *error = parse(text, &value);

    if (error)
        fail_msg("%s: %s", text, error);
    return value;
}

static void assert_refused(parser *parse, const char *text, const char *advice)
{
    uint64_t value;
    const char *error = parse(text, &value);

    if (!error || !strstr(error, advice))
        fail_msg("%s: wanted \"%s\", got %s", text, advice, error ? error : "no error");
}

static void sizes_are_binary_and_exact(void **)
{
    assert_int_equal(parsed(parse_size, "12G"), 12 * GIB);
    assert_int_equal(parsed(parse_size, "512 mb"), 512 * MIB);
    assert_int_equal(parsed(parse_size, "1.5\u00a0GiB"), 1536 * MIB);
    assert_int_equal(parsed(parse_size, ".5Ki"), 512);
    assert_int_equal(parsed(parse_size, "4096 bytes"), 4096);
    assert_int_equal(parsed(parse_size, "0.1G"), 107374182);
    assert_int_equal(parsed(parse_size, "0.99999999999999999999999G"), GIB - 1);
}

static void sizes_stop_at_what_the_wire_holds(void **)
{
    assert_int_equal(parsed(parse_size, "8P"), WIRE_INT_MAX);
    assert_refused(parse_size, "9007199254740993B", "too large");
    assert_refused(parse_size, "18446744073709551617B", "too large");
    assert_refused(parse_size, "17179869185G", "too large");
}

static void what_is_no_size_gets_advice(void **)
{
    static const char *const nonsense[] = {"", "G", ".G", "-1G", "1e3M", "0x10G", "1.2.3G", "1G1"};

    assert_refused(parse_size, "50", "needs a unit");
    assert_refused(parse_size, "1,5G", "comma");
    for (size_t i = 0; i < COUNT_OF(nonsense); i++)
        assert_refused(parse_size, nonsense[i], "not a size");
}

static void percentages_lie_above_zero_and_up_to_all(void **)
{
    assert_int_equal(parsed(parse_percent, "100"), SHARE_WHOLE);
    assert_int_equal(parsed(parse_percent, "12.5 %"), SHARE_WHOLE / 8);
    assert_int_equal(parsed(parse_percent, "0.0001%"), 1);
    assert_refused(parse_percent, "0%", "above 0");
    assert_refused(parse_percent, "100.0001", "at most 100");
    assert_int_equal(share_of(UINT64_MAX, SHARE_WHOLE / 2), UINT64_MAX / 2);
}

static void times_default_to_seconds(void **)
{
    assert_int_equal(parsed(parse_duration, "30"), 30000);
    assert_int_equal(parsed(parse_duration, "250ms"), 250);
    assert_int_equal(parsed(parse_duration, "1.5 min"), 90000);
    assert_int_equal(parsed(parse_duration, "2 days"), 172800000);
    assert_refused(parse_duration, "soon", "not a time");
}

static void printing_never_rounds_up(void **)
{
    assert_string_equal(format_size(0).text, "0 B");
    assert_string_equal(format_size(1023).text, "1023 B");
    assert_string_equal(format_size(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(format_size(2 * GIB - 1).text, "1.99 GiB");
    assert_string_equal(format_size(UINT64_MAX).text, "16383.99 PiB");
    assert_string_equal(format_percent(SHARE_WHOLE / 8).text, "12.5%");
    assert_string_equal(format_percent(SHARE_WHOLE).text, "100%");
    assert_string_equal(format_duration(250).text, "250ms");
    assert_string_equal(format_duration(59999).text, "59s");
    assert_string_equal(format_duration(3959999).text, "1h 5m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary_and_exact),
        cmocka_unit_test(sizes_stop_at_what_the_wire_holds),
        cmocka_unit_test(what_is_no_size_gets_advice),
        cmocka_unit_test(percentages_lie_above_zero_and_up_to_all),
        cmocka_unit_test(times_default_to_seconds),
        cmocka_unit_test(printing_never_rounds_up),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
