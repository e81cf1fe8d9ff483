#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/file.h"
#include "daemon/config/reader.h"
#include "daemon/config/sections.h"

#include <cmocka.h>
#include <ftw.h>

static struct fault fault;
static struct config *config;

static int enter_new_directory(void **state)
{
    char *directory = xasprintf("%s/gpumem-config-XXXXXX", P_tmpdir);

    *state = directory;
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int leave_directory(void **state)
{
    int result = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    free(*state);
    config_free(config);
    config = nullptr;
    return result;
}

static void write_bytes(const char *path, const char *bytes, size_t size)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static bool reread(bool must_exist)
{
    config_free(config);
    config = config_read("main", must_exist, &fault);
    return config;
}

static const struct rule *accepted(const char *text)
{
    write_text("main", text);
    if (reread(true))
        return config->rules.items;
    fail_msg("%.200s: %s", text, fault.message);
    abort();
}

static void assert_refused(const char *start, const char *advice)
{
    assert_false(reread(true));
    assert_int_equal(fault.kind, FAULT_INVALID_CONFIG);
    if (strstr(fault.message, start) != fault.message || !strstr(fault.message, advice))
        fail_msg("wanted \"%s ... %s\", got: %s", start, advice, fault.message);
}

/* `head`, `count` times `unit`, and `tail`. Valid until the next call. */
static const char *repeated(const char *head, const char *unit, size_t count, const char *tail)
{
    static char *text;

    free(text);
    text = xcalloc(strlen(head) + count * strlen(unit) + strlen(tail) + 1, 1);
    char *end = stpcpy(text, head);
    while (count-- > 0)
        end = stpcpy(end, unit);
    stpcpy(end, tail);
    return text;
}

static void no_file_gives_the_defaults(void **)
{
    assert_refused("main: ", "No such file");
    assert_true(reread(false));
    assert_int_equal(config->rules.count, 0);
    assert_int_equal(config->probe_timeout_ms, 30000);
    assert_int_equal(config->verify_timeout_ms, 600000);
    assert_int_equal(config->max_ttl_ms, 86400000);
    assert_false(config->admins_reserve);
}

static void every_key_reaches_its_field(void **)
{
    const struct rule *rule = accepted("[daemon]\nprobe_timeout = 5\nverify_timeout = 2m\n"
                                       "max_ttl = 1h\nreservations = Admins\n"
                                       "[Device Big Cards]\nmatch_id = a*\nmatch_name = b\n"
                                       "match_vendor = c\nsame_as = d\nheap_size = 12.5%\n"
                                       "alloc_percent = 25\npointer_mode = 32\n"
                                       "host_memory_size = 2G\n");
    assert_int_equal(config->probe_timeout_ms, 5000);
    assert_int_equal(config->verify_timeout_ms, 120000);
    assert_int_equal(config->max_ttl_ms, 3600000);
    assert_true(config->admins_reserve);
    assert_string_equal(rule->title, "[device Big Cards]");
    assert_string_equal(rule->origin, "main:6");
    assert_string_equal(rule->match_ids.items[0], "a*");
    assert_string_equal(rule->match_name, "b");
    assert_string_equal(rule->match_vendor, "c");
    assert_string_equal(rule->same_as, "d");
    assert_int_equal(rule->settings.heap_size.form, SIZE_SHARE);
    assert_int_equal(rule->settings.heap_size.value, SHARE_WHOLE / 8);
    assert_string_equal(rule->settings.heap_size.origin, "main:11");
    assert_int_equal(rule->settings.alloc_share.value, SHARE_WHOLE / 4);
    assert_int_equal(rule->settings.pointer_bits.value, 32);
    assert_int_equal(rule->settings.host_memory_size.value, 2 * GIB);
}

static void files_work_as_people_save_them(void **)
{
    static const char *const files[] = {
        "[defaults]\nheap_size=1.5G",
        "\ufeff[defaults]\r\nheap_size = 1.5 GiB\r\n\r\n",
        "[defaults]\rheap_size = 1536 MB\r",
        "  [ DEFAULTS ]  # all\n\tHeap_Size\t=\t1.5gib\t; most\n",
        "[defaults];all\nheap_size = \"1.5 GiB\" # it's quoted\n",
        "[defaults]\n\u00a0heap_size =\u00a0'1.5\u00a0GiB'#most\n",
        "[defaults]\nheap_size: 1.5G;\n",
        "[defaults]\nheap_size = 1.5G# caf\xe9 in Latin-1\n",
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const struct size_setting *heap = &accepted(files[i])->settings.heap_size;

        assert_int_equal(heap->form, SIZE_BYTES);
        assert_int_equal(heap->value, 1536 * MIB);
        assert_string_equal(heap->origin, "main:2");
    }
}

static void comment_signs_stay_in_words_and_quotes(void **)
{
    const struct rule *rule = accepted("[device]\nmatch_id = a#1\nmatch_name = \"GPU #2 ; x\"\n"
                                       "match_vendor = O'Brien\u00a0[x]\u200b = y # z\n");
    assert_string_equal(rule->match_ids.items[0], "a#1");
    assert_string_equal(rule->match_name, "GPU #2 ; x");
    assert_string_equal(rule->match_vendor, "O'Brien [x] = y");
}

static void long_lines_stay_whole(void **)
{
    for (size_t length = 180; length < 220; length++) {
        const struct rule *rule = accepted(repeated("[defaults]\n#", " ", length, "heap_size=1G"));
        assert_null(rule->settings.heap_size.origin);
        rule = accepted(repeated("[device]\nmatch_name=", "x", length, "\nheap_size=1G"));
        assert_int_equal(strlen(rule->match_name), length);
        assert_string_equal(rule->settings.heap_size.origin, "main:3");
    }
    assert_int_equal(
        accepted(repeated("[defaults]\nheap_size", " ", MIB, "= 1G"))->settings.heap_size.value,
        GIB);
    assert_int_equal(strlen(accepted(repeated("[device ", "x", 500, "]\nmatch_id=a"))->title), 509);
    assert_int_equal(
        accepted(repeated("[device]\nmatch_user=", "7, ", 50000, "8"))->users.ids.items[50000], 8);
}

static void accounts_are_names_or_numbers(void **)
{
    const struct rule *rule = accepted("[device]\nmatch_user = root,1234 'no-such-user'\n"
                                       "match_user = \"5 6\"\nmatch_group = \"root\", \"7\"\n");
    assert_int_equal(rule->users.names.count, 5);
    assert_int_equal(rule->users.ids.count, 4);
    assert_memory_equal(rule->users.ids.items, ((uint64_t[]){0, 1234, 5, 6}), 4 * sizeof(uint64_t));
    assert_memory_equal(rule->groups.ids.items, ((uint64_t[]){0, 7}), 2 * sizeof(uint64_t));
    assert_int_equal(config->unknown_names, 1);
    assert_non_null(
        strstr(config->warnings.items[0], "main:2: the system knows no user \"no-such-user\""));
}

#define UUID "GPU-5f2c81d0-93ab-4e17-b6c4-0a1d7e3f9b52"

static void ids_come_in_lists_and_as_nvidia_smi_prints_them(void **)
{
    static const char *const cases[][3] = {
        {"GPU 0: NVIDIA H100 80GB HBM3 (UUID: " UUID ")", UUID},
        {"  MIG 1g.10gb     Device  0: (UUID: " UUID ")", UUID},
        {"0000:0[1,2]:00.0", "0000:0[1,2]:00.0"},
        {"01:00.0, " UUID, "01:00.0", UUID},
        {"01:00.0 pocl-cpu", "01:00.0", "pocl-cpu"},
        {"01:00.0;02:*", "01:00.0", "02:*"},
        {"\"01:00.0\", '02:00.0'", "01:00.0", "02:00.0"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        string_list ids =
            accepted(repeated("[device]\nmatch_id = ", cases[i][0], 1, ""))->match_ids;

        assert_int_equal(ids.count, cases[i][2] ? 2 : 1);
        for (size_t j = 0; j < ids.count; j++)
            assert_string_equal(ids.items[j], cases[i][j + 1]);
        assert_int_equal(config->warnings.count, 0);
    }
}

static void what_may_be_misread_loads_with_a_warning(void **)
{
    static const char *const cases[][2] = {
        {"match_user = 7 ; root", "user \"root\" is left out"},
        {"match_group = 7; 8 9", "group \"8\" is left out"},
        {"match_id = cuda:0", "PCI address"},
        {"match_id = GPU-5f2c81d0", "whole id"},
        {"match_id = H100", "match_name"},
        {"alloc_percent = 1", "100% for all"},
        {"match_user = 0 ; root", nullptr},
        {"match_user = 7 ; no-such-user", nullptr},
        {"match_user = 7; the new intern", nullptr},
        {"match_user = 7;8;", nullptr},
        {"match_user = 7# root", nullptr},
        {"alloc_percent = 1.0%; small", nullptr},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        accepted(repeated("[device]\nmatch_name = *\n", cases[i][0], 1, ""));
        assert_int_equal(config->warnings.count, cases[i][1] != nullptr);
        EACH (warning, config->warnings)
            assert_true(starts_with(*warning, "main:3: ") && strstr(*warning, cases[i][1]));
    }
}

/* A file, the start of its message, and the advice in that. */
static const char *const mistakes[][3] = {
    {"[defaults]\nheap_sise = 1G", "main:2: unknown key", "did you mean heap_size?"},
    {"[defaults]\nheap = 1G", "main:2: unknown key", "did you mean heap_size?"},
    {"[daemon]\ncolour = red", "main:2: unknown key", "one of probe_timeout, verify_timeout"},
    {"[default]", "main:1: unknown section", "did you mean [defaults]?"},
    {"[device:a]", "main:1: unknown section", "did you mean [device NAME]?"},
    {"\n[gpu 0]", "main:2: unknown section", "[device NAME]"},
    {"[]", "main:1: unknown section", "[defaults]"},
    {"[daemon x]", "main:1:", "write [daemon]"},
    {"[defaults", "main:1:", "end it with ]"},
    {"[defaults] heap_size = 1G", "main:1:", "a line of its own"},
    {"heap_size = 1G", "main:1: heap_size stands outside", "[defaults]"},
    {"[defaults]\nmatch_name = x", "main:2:", "under [device NAME]"},
    {"[defaults]\nmax_ttl = 1d", "main:2:", "under [daemon]"},
    {"[defaults]\nheap_size 1G\nwrong = 1", "main:2:", "KEY = VALUE"},
    {"[defaults]\nheap_size ; = 1G", "main:2:", "KEY = VALUE"},
    {"[defaults]\n= 1G", "main:2: unknown key", "heap_size"},
    {"[defaults]\nheap_size = 50", "main:2:", "write 50% for a share, or a size such as 50G"},
    {"[defaults]\nheap_size = 4096", "main:2:", "needs a unit"},
    {"[defaults]\nheap_size = 0G", "main:2:", "zero"},
    {"[defaults]\nheap_size = 101%", "main:2:", "at most 100"},
    {"[defaults]\nheap_size = -1G", "main:2:", "not a size"},
    {"[defaults]\nheap_size = 1,5G", "main:2:", "decimal point"},
    {"[defaults]\nheap_size = 99999999999999999999G", "main:2:", "too large"},
    {"[defaults]\nheap_size = # none", "main:2:", "heap_size = 90%"},
    {"[defaults]\nheap_size = \"\"", "main:2:", "no value"},
    {"[defaults]\nheap_size = \"1G", "main:2:", "not closed"},
    {"[defaults]\nalloc_percent = 0", "main:2:", "above 0"},
    {"[defaults]\nalloc_percent = 0.5", "main:2:", "write 50"},
    {"[defaults]\nalloc_percent = 1.0", "main:2: alloc_percent = \"1.0\"", "100% for all"},
    {"[defaults]\nheap_size = 0.9", "main:2: heap_size = \"0.9\"", "such as 90%"},
    {"[device a]\nmatch_user = a; b", "main:2: match_user = \"a; b\"", "commas"},
    {"[device a]\nmatch_group = a; b; c # all", "main:2:", "commas"},
    {"[device a]\nmatch_user = \"a\";\"b\"", "main:2:", "commas"},
    {"[device a]\nmatch_id = 01:00.0; 02:00.0", "main:2:", "commas"},
    {"[device a]\nmatch_name = NVIDIA A100*; NVIDIA H100*", "main:2:", "section of its own"},
    {"[device a]\nmatch_id = 0", "main:2: \"0\"", "index"},
    {"[device a]\nmatch_id = 0,1", "main:2: \"0,1\"", "index"},
    {"[device a]\nmatch_id = 0-3", "main:2:", "index"},
    {"[device a]\nmatch_id = ,", "main:2:", "PCI address"},
    {"[device a]\nmatch_id = NVIDIA H100*", "main:2:", "match_name"},
    {"[device a]\nmatch_id = 01:00.0 3D controller: NVIDIA", "main:2:", "\"3D\" is not"},
    {"[device a]\nmatch_id = a*\nsame_as = 1", "main:3:", "index"},
    {"[device a]\nmatch_id = a*\nsame_as = 01:00.0, 02:00.0", "main:3:", "write one"},
    {"[device a]\nmatch_id = a*, b*\nsame_as = 01:00.0", "main:1:", "one id"},
    {"[defaults]\npointer_mode = 48", "main:2:", "auto, 32 or 64"},
    {"[daemon]\nprobe_timeout = 0", "main:2:", "zero"},
    {"[daemon]\nreservations = yes", "main:2:", "users or admins"},
    {"[device a]\nheap_size = 1G\n[defaults]", "main:1: [device a] has no match", "match_id"},
    {"[device a]\nmatch_id = a\nmatch_id = b", "main:3:", "a section of its own"},
    {"[device a]\nmatch_name = \u201cx\u201d", "main:2:", "typographic"},
    {"[device a]\nmatch_name = \"x\", \"y\"", "main:2:", "one pattern"},
    {"[device a]\nmatch_name = caf\xe9", "main:2:", "UTF-8"},
    {"[device \x1b[2J]", "main:1: \"device ?[2J\"", "control"},
    {"[device a]\nmatch_user = ,", "main:2:", "at least one"},
    {"[device a]\nmatch_user = stud*", "main:2:", "no pattern"},
    {"[device a]\nmatch_user = @staff", "main:2:", "match_group = staff"},
    {"[device a]\nmatch_user = 4294967295", "main:2:", "too large"},
    {"[device a]\nmatch_user = 1\nhost_memory_size = 1G", "main:1:", "without match_user"},
    {"[device a]\nmatch_group = 1\nmatch_id = a\nsame_as = b", "main:1:", "without match_user"},
    {"[device a]\nmatch_name = a\nsame_as = b", "main:1:", "add match_id"},
    {"[device a]\nmatch_id = a\nsame_as = A", "main:1:", "the other device"},
    {"[device a]\nmatch_id = a\nsame_as = b*", "main:1:", "one device"},
};

static void mistakes_get_their_line_and_advice(void **)
{
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        write_text("main", mistakes[i][0]);
        assert_refused(mistakes[i][1], mistakes[i][2]);
    }
}

static void what_is_not_a_text_file_is_refused(void **)
{
    write_bytes("main", "\xff\xfe[\0d\0", 6);
    assert_refused("main:1:", "UTF-16");
    write_bytes("main", "\0[\0d", 4);
    assert_refused("main:1:", "UTF-16");
    write_bytes("main", "#a\n#b\0c\n", 8);
    assert_refused("main:2:", "NUL");
    assert_false(unlink("main") || mkfifo("main", 0600));
    assert_refused("main: ", "pipe");
    assert_false(unlink("main") || mkdir("main", 0700));
    assert_refused("main: ", "directory");
    assert_false(rmdir("main") || symlink("gone", "main"));
    assert_false(reread(false));
}

static void drop_ins_follow_in_byte_order(void **)
{
    assert_false(mkdir("main.d", 0700) || symlink("/dev/null", "main.d/off.conf"));
    write_text("main.d/a.conf", "[defaults]");
    write_text("main.d/B.conf", "[defaults]");
    write_text("main.d/.#a.conf", "junk");
    write_text("main.d/a.conf~", "junk");
    assert_true(reread(false));
    assert_int_equal(config->rules.count, 2);

    const struct rule *rules = accepted("[defaults]");
    assert_string_equal(rules[0].origin, "main:1");
    assert_string_equal(rules[1].origin, "main.d/B.conf:1");
    assert_string_equal(rules[2].origin, "main.d/a.conf:1");

    write_text("main.d/b.conf", "heap_size = 1G");
    assert_refused("main.d/b.conf:1:", "outside any section");
    assert_int_equal(symlink("gone", "main.d/0.conf"), 0);
    assert_refused("main.d/0.conf: ", "cannot read");
}

static void limits_hold_exactly(void **)
{
    accepted(repeated("", "#", CONFIG_FILE_MAX, ""));
    write_text("main", repeated("", "#", CONFIG_FILE_MAX + 1, ""));
    assert_refused("main: ", "8 MiB");

    accepted(repeated("", "[device a]\nmatch_id = a\n", CONFIG_RULES_MAX, ""));
    assert_int_equal(config->rules.count, CONFIG_RULES_MAX);
    write_text("main", repeated("", "[defaults]\n", CONFIG_RULES_MAX + 1, ""));
    assert_refused("main:100001:", "100000 rules");

    accepted(repeated("[device]\nmatch_name = ", "x", 4096, ""));
    write_text("main", repeated("[device]\nmatch_name = ", "x", 4097, ""));
    assert_refused("main:2:", "4096 bytes");

    accepted(repeated("[device]\nmatch_user = ", "x", 256, ""));
    write_text("main", repeated("[device]\nmatch_user = ", "x", 257, ""));
    assert_refused("main:2:", "256 bytes");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_new_directory, leave_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_file_gives_the_defaults),
        TEST(every_key_reaches_its_field),
        TEST(files_work_as_people_save_them),
        TEST(comment_signs_stay_in_words_and_quotes),
        TEST(long_lines_stay_whole),
        TEST(accounts_are_names_or_numbers),
        TEST(ids_come_in_lists_and_as_nvidia_smi_prints_them),
        TEST(what_may_be_misread_loads_with_a_warning),
        TEST(mistakes_get_their_line_and_advice),
        TEST(what_is_not_a_text_file_is_refused),
        TEST(drop_ins_follow_in_byte_order),
        TEST(limits_hold_exactly),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
