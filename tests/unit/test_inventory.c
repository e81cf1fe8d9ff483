#include "daemon/host/files.h"
#include "daemon/host/inventory.h"
#include "tests/unit/scratch.h"

#define DEVICES "sys/bus/pci/devices/"
#define NODES "sys/class/kfd/kfd/topology/nodes/"

static void put_device(const char *pci, const char *class, const char *driver)
{
    put(path_of(DEVICES "%s/class", pci).text, class);
    put(path_of(DEVICES "%s/vendor", pci).text, "0x1002\n");
    if (driver)
        assert_int_equal(symlink(path_of("../../drivers/%s", driver).text,
                                 path_of(DEVICES "%s/driver", pci).text),
                         0);
}

static void numbers_carry_their_unit_and_never_wrap(void **)
{
    static const char *const bad[] = {
        "", "-1", " 1", "max", "18446744073709551616", "18014398509481984 KiB"};

    assert_known(text_number("010\n"), 10);
    assert_known(text_number("0x10de\n"), 0x10de);
    assert_known(text_number("8388608 kB"), 8 * GIB);
    assert_known(text_number("3\tMiB"), 3 * MIB);
    assert_known(text_number("3\nMiB"), 3);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_number(bad[i]).known);
}

static void a_field_is_a_whole_key_at_the_start_of_a_line(void **)
{
    static const char text[] = "subdomain 1\ndomains 2\ndomain 3\nempty:\n4\n";

    assert_known(text_field_number(text, "domain"), 3);
    assert_false(text_field_number(text, "main").known);
    assert_false(text_field_number(text, "empty").known);
}

static void an_empty_root_has_nothing_known(void **)
{
    struct host host = host_read(".", &arena);

    assert_int_equal(host.gpus.count, 0);
    assert_false(host.memory_size.known);
    assert_false(host_memory_available(".").known);
}

static void gpus_come_in_address_order(void **)
{
    static const char *const expected[] = {"0000:0a:00.0", "0000:10:00.0", "ffff:01:00.0",
                                           "10000:01:00.0"};

    put_device("10000:01:00.0", "0x030000\n", nullptr);
    put_device("ffff:01:00.0", "0x120000\n", nullptr);
    put_device("0000:10:00.0", "0x030200\n", nullptr);
    put_device("0000:0a:00.0", "0x038000\n", nullptr);
    put_device("0000:0a:00.1", "0x040300\n", "snd_hda_intel");

    struct host host = host_read(".", &arena);
    assert_int_equal(host.gpus.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(host.gpus.items[i].pci, expected[i]);
        assert_null(host.gpus.items[i].kernel_driver);
        assert_false(host.gpus.items[i].vram_size.known);
    }
}

static void a_card_has_its_sizes_nodes_and_display(void **)
{
    put_device("0000:03:00.0", "0x030000\n", "amdgpu");
    put(DEVICES "0000:03:00.0/mem_info_vram_total", "8589934592\n");
    put(DEVICES "0000:03:00.0/mem_info_gtt_total", "4294967296\n");
    put(DEVICES "0000:03:00.0/drm/renderD129/dev", "226:129\n");
    put(DEVICES "0000:03:00.0/drm/card1/card1-DP-1/status", "disconnected\n");
    put(DEVICES "0000:03:00.0/drm/card1/card1-Writeback-1/status", "connected\n");

    const struct host_gpu *gpu = host_read(".", &arena).gpus.items;
    assert_string_equal(gpu->kernel_driver, "amdgpu");
    assert_int_equal(gpu->vendor_id, 0x1002);
    assert_known(gpu->vram_size, 8 * GIB);
    assert_known(gpu->gtt_size, 4 * GIB);
    assert_int_equal(gpu->nodes.count, 1);
    assert_string_equal(gpu->nodes.items[0], "./dev/dri/renderD129");
    assert_false(gpu->drives_display);

    put(DEVICES "0000:03:00.0/drm/card1/card1-HDMI-A-1/status", "connected\n");
    assert_true(host_read(".", &arena).gpus.items->drives_display);
}

static void kfd_tells_cards_apart_by_domain(void **)
{
    put_device("0000:02:00.0", "0x120000\n", "amdgpu");
    put_device("0001:02:00.0", "0x120000\n", "amdgpu");
    put_device("0002:02:00.0", "0x120000\n", "amdgpu");
    put(NODES "0/gpu_id", "0\n");
    put(NODES "2/gpu_id", "7\n");
    put(NODES "2/properties", "location_id 512\ndomain 1\n");
    put(NODES "10/gpu_id", "8\n");
    put(NODES "10/properties", "location_id 512\ndomain 0\n");

    const struct host_gpu *gpus = host_read(".", &arena).gpus.items;
    assert_known(gpus[0].kfd_rank, 1);
    assert_known(gpus[1].kfd_rank, 0);
    assert_false(gpus[2].kfd_rank.known);
}

static void a_strict_commit_limit_bounds_host_memory(void **)
{
    put("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:  700 kB\n"
                        "CommitLimit:  500 kB\nCommitted_AS:  200 kB\n");
    put("proc/sys/vm/overcommit_memory", "0\n");
    assert_known(host_read(".", &arena).memory_size, 900 * KIB);
    assert_known(host_memory_available("."), 700 * KIB);
    put("proc/sys/vm/overcommit_memory", "2\n");
    assert_known(host_memory_available("."), 300 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_carry_their_unit_and_never_wrap),
        cmocka_unit_test(a_field_is_a_whole_key_at_the_start_of_a_line),
        scratch_test(an_empty_root_has_nothing_known),
        scratch_test(gpus_come_in_address_order),
        scratch_test(a_card_has_its_sizes_nodes_and_display),
        scratch_test(kfd_tells_cards_apart_by_domain),
        scratch_test(a_strict_commit_limit_bounds_host_memory),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
