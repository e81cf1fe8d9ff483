#include <setjmp.h>
#include <stdarg.h>

#include "proto/text.h"

#include <cmocka.h>

static void only_well_formed_utf8_passes(void **)
{
    static const char *const good[] = {"", "a\n", "\xc2\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {
        "\x80",         "\xc0\xaf",         "\xe0\x9f\xbf",         "\xf0\x8f\xbf\xbf",
        "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80", "\xe2\x82",
        "\xc3("};

    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(text_is_utf8(good[i], strlen(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(text_is_utf8(bad[i], strlen(bad[i])));
        assert_false(text_is_printable(bad[i]));
    }
    assert_false(text_is_utf8("\u20ac", 2));
}

static void what_moves_a_cursor_is_not_printable(void **)
{
    static const char *const bad[] = {"a\n", "\t", "\x1b[2J", "\x7f", "\xc2\x9b", "\u2028"};
    static const char right_to_left[] = {'\xe2', '\x80', '\xae', '\0'};

    assert_true(text_is_printable("Gr\u00f6\u00dfe \"\\ \u65e5\U0001f600"));
    assert_false(text_is_printable(right_to_left));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_is_printable(bad[i]));
}

static void cleaning_keeps_the_rest(void **)
{
    char text[] = "\x1b[1m\u00e9\xff\n\u2028.\xe2\x82";

    assert_string_equal(text_clean(text), "?[1m\u00e9?????.??");
}

static void trimming_keeps_inner_space(void **)
{
    char text[] = " \t a b \r\n";
    char blank[] = " \n";

    assert_string_equal(text_trim(text), "a b");
    assert_string_equal(text_trim(blank), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(what_moves_a_cursor_is_not_printable),
        cmocka_unit_test(cleaning_keeps_the_rest),
        cmocka_unit_test(trimming_keeps_inner_space),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
