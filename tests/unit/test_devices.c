#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/devices.h"
#include "client/lib/environment.h"

#include <cmocka.h>

#define MOST 8

static struct device_info devices[MOST];
static struct driver drivers[MOST][2];
static struct devices_reply table;

static int start_afresh(void **)
{
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES",
                                            "CUDA_DEVICE_ORDER",
                                            "ROCR_VISIBLE_DEVICES",
                                            "GPU_DEVICE_ORDINAL",
                                            "ZE_AFFINITY_MASK",
                                            DEVICES_VARIABLE,
                                            "LIST"};

    table = (struct devices_reply){.devices = {devices, 0}};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    return 0;
}

static void add_driver(struct device_info *device, const char *family, uint64_t ordinal)
{
    const char *platform = same_text(family, "cuda") ? PLATFORM_CUDA : family;

    device->drivers.items[device->drivers.count++] =
        (struct driver){.platform = platform, .family = family, .ordinal = ordinal};
}

/* Its id is its UUID too. */
static struct device_info *add(const char *id, const char *pci, const char *family,
                               uint64_t ordinal)
{
    size_t at = table.devices.count++;

    devices[at] = (struct device_info){
        .id = id, .uuid = id, .pci = pci, .type = "gpu", .drivers = {drivers[at], 0}};
    add_driver(&devices[at], family, ordinal);
    return &devices[at];
}

static void add_three(const char *family)
{
    add("aa1", "0000:01:00.0", family, 0);
    add("aa2", "0000:02:00.0", family, 1);
    add("bb3", "0000:03:00.0", family, 2);
}

static void lock_out(struct device_info *device)
{
    static const char *nodes[] = {"/dev/null", "/dev/null/missing"};

    device->nodes = (string_list){nodes, COUNT_OF(nodes)};
}

static const char *visible(void)
{
    static char text[128];
    string_list ids;
    size_t end = 0;

    text[0] = '\0';
    assert_true(devices_visible(&table, &ids));
    EACH (id, ids)
        end += (size_t)snprintf(text + end, sizeof(text) - end, "%s%s", end ? " " : "", *id);
    free(ids.items);
    return text;
}

static const char *visible_with(const char *variable, const char *value)
{
    setenv(variable, value, true);
    return visible();
}

#define CUDA(value) visible_with("CUDA_VISIBLE_DEVICES", value)
#define ROCR(value) visible_with("ROCR_VISIBLE_DEVICES", value)
#define ORDINAL(value) visible_with("GPU_DEVICE_ORDINAL", value)
#define MASK(value) visible_with("ZE_AFFINITY_MASK", value)

static void cuda_lists_end_at_the_first_bad_item(void **)
{
    add_three("nvidia");
    assert_string_equal(visible(), "aa1 aa2 bb3");
    assert_string_equal(CUDA("2, 0"), "aa1 bb3");
    assert_string_equal(CUDA("1,7,2"), "aa2");
    assert_string_equal(CUDA("1,-1,2"), "aa2");
    assert_string_equal(CUDA("1gpu"), "aa2");
    assert_string_equal(CUDA("0,1,0"), "");
    assert_string_equal(CUDA(""), "");
    assert_string_equal(CUDA("NoDevFiles"), "");
    assert_string_equal(CUDA("99999999999999999999999"), "");
}

static void a_uuid_may_be_cut_while_it_stays_unique(void **)
{
    add_three("cuda");
    assert_string_equal(CUDA("GPU-aa2,GPU-B"), "aa2 bb3");
    assert_string_equal(CUDA("GPU-aa"), "");
    assert_string_equal(CUDA("MIG-bb3"), "");
}

static void indices_count_only_accessible_cards(void **)
{
    add_three("nvidia");
    lock_out(&devices[0]);
    lock_out(add("cpu", nullptr, "pocl", 0));
    assert_string_equal(visible(), "aa2 bb3");
    assert_string_equal(CUDA("0"), "aa2");
    assert_string_equal(CUDA("GPU-aa1"), "");
}

static void cuda_counts_the_fastest_first_unless_told(void **)
{
    add_driver(add("slow", "0000:01:00.0", "cuda", 0), "nvidia", 1);
    add_driver(add("fast", "0000:02:00.0", "cuda", 1), "nvidia", 0);
    assert_string_equal(CUDA("0"), "fast");
    assert_string_equal(visible_with("CUDA_DEVICE_ORDER", "PCI_BUS_ID"), "slow");
}

static void slices_share_their_cards_index(void **)
{
    add("s1", "0000:01:00.0", "cuda", 0)->partition = true;
    add("s2", "0000:01:00.0", "cuda", 1)->partition = true;
    add("whole", "0000:02:00.0", "cuda", 2);
    assert_string_equal(CUDA("0"), "s1");
    assert_string_equal(CUDA("1"), "whole");
    assert_string_equal(CUDA("MIG-s2"), "s2");
    assert_string_equal(CUDA("MIG-GPU-0123/1/0"), "");
    lock_out(&devices[0]);
    assert_string_equal(CUDA("MIG-GPU-0123/1/0"), "s2");
}

static void the_ordinal_picks_from_what_rocr_shows(void **)
{
    add_three("rocr");
    assert_string_equal(ROCR(""), "");
    assert_string_equal(ROCR("1,1,2"), "aa2");
    assert_string_equal(ROCR("0,GPU-123,2"), "aa1");
    assert_string_equal(ROCR("2,1"), "aa2 bb3");
    assert_string_equal(ORDINAL(""), "aa2 bb3");
    assert_string_equal(ORDINAL("0"), "bb3");
    assert_string_equal(ORDINAL("1,1,0"), "aa2 bb3");
    assert_string_equal(ORDINAL("1,x,0"), "aa2");
}

static void intel_passes_over_bad_items(void **)
{
    add_three("intel");
    assert_string_equal(MASK(""), "aa1 aa2 bb3");
    assert_string_equal(MASK("default"), "aa1 aa2 bb3");
    assert_string_equal(MASK("9,1.0,1.1,2"), "aa2 bb3");
}

static void add_one_of_each(void)
{
    add("n", "0000:01:00.0", "nvidia", 0);
    add_driver(add("r", "0000:02:00.0", "rusticl", 0), "rocr", 0);
    add("i", "0000:03:00.0", "intel", 0);
    add("cpu", nullptr, "intel", 0)->type = "cpu";
}

static void each_variable_hides_only_its_vendors_cards(void **)
{
    add_one_of_each();
    assert_string_equal(CUDA(""), "r i cpu");
    assert_string_equal(ROCR(""), "i cpu");
    assert_string_equal(MASK("1"), "cpu");
    assert_string_equal(visible_with(DEVICES_VARIABLE, "n,cpu"), "cpu");
    assert_string_equal(visible_with(DEVICES_VARIABLE, "cpu2"), "");
}

static const char *visible_after_showing(const char *first, const char *second)
{
    const char *ids[] = {first, second};
    struct fault fault;

    assert_true(devices_show_only(&table, (string_list){ids, second ? 2 : 1}, &fault));
    return visible();
}

static void showing_only_some_is_the_inverse(void **state)
{
    static const char *const families[] = {"nvidia", "cuda", "rocr", "pal", "catalyst", "intel"};

    for (size_t i = 0; i < COUNT_OF(families); i++) {
        start_afresh(state);
        add_three(families[i]);
        assert_string_equal(visible_after_showing("bb3", "aa1"), "aa1 bb3");
        assert_string_equal(visible_after_showing("elsewhere", nullptr), "");
        lock_out(&devices[0]);
        assert_string_equal(visible_after_showing("aa2", nullptr), "aa2");
    }
}

static void showing_one_card_hides_other_vendors_and_stale_indices(void **)
{
    add_one_of_each();
    setenv("GPU_DEVICE_ORDINAL", "3", true);
    setenv("HIP_VISIBLE_DEVICES", "3", true);
    assert_string_equal(visible_after_showing("r", nullptr), "r cpu");
    assert_null(getenv("HIP_VISIBLE_DEVICES"));
    assert_string_equal(visible_after_showing("n", nullptr), "n cpu");
    assert_string_equal(getenv("CUDA_VISIBLE_DEVICES"), "GPU-n");
}

static void a_shared_address_names_no_device(void **)
{
    add("s1", "0000:01:00.0", "cuda", 0);
    add("s2", "0000:01:00.0", "cuda", 1);
    add("abc", "0000:0a:00.0", "cuda", 2);
    assert_null(devices_find(&table, "0000:01:00.0"));
    assert_ptr_equal(devices_find(&table, "s2"), &devices[1]);
    assert_ptr_equal(devices_find(&table, "ABC"), &devices[2]);
    assert_ptr_equal(devices_find(&table, "0000:0A:00.0"), &devices[2]);

    struct alias aliases[] = {{"old", "s2"}, {"old", "s2"}, {"both", "s1"}, {"both", "abc"}};
    table.aliases.items = aliases;
    table.aliases.count = COUNT_OF(aliases);
    assert_ptr_equal(devices_find(&table, "old"), &devices[1]);
    assert_null(devices_find(&table, "both"));
}

static void a_list_gets_an_entry_once(void **)
{
    struct fault fault;

    assert_true(environment_prepend("LIST", "/ab", &fault));
    assert_true(environment_prepend("LIST", "/a", &fault));
    assert_true(environment_prepend("LIST", "/a", &fault));
    assert_false(environment_prepend("LIST", "/c:d", &fault));
    assert_true(environment_append("LIST", "/b", &fault));
    assert_string_equal(getenv("LIST"), "/a:/ab:/b");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, start_afresh)
    const struct CMUnitTest tests[] = {
        TEST(cuda_lists_end_at_the_first_bad_item),
        TEST(a_uuid_may_be_cut_while_it_stays_unique),
        TEST(indices_count_only_accessible_cards),
        TEST(cuda_counts_the_fastest_first_unless_told),
        TEST(slices_share_their_cards_index),
        TEST(the_ordinal_picks_from_what_rocr_shows),
        TEST(intel_passes_over_bad_items),
        TEST(each_variable_hides_only_its_vendors_cards),
        TEST(showing_only_some_is_the_inverse),
        TEST(showing_one_card_hides_other_vendors_and_stale_indices),
        TEST(a_shared_address_names_no_device),
        TEST(a_list_gets_an_entry_once),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
