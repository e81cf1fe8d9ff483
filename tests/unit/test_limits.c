#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "daemon/devices/fit.h"
#include "daemon/devices/limits.h"
#include "tests/unit/world.h"

#include <cmocka.h>

static const struct user someone = {.uid = 1000};

static struct limits limits_of(const struct device *device, struct program program,
                               maybe_u64 job_limit)
{
    struct policy policy = policy_for(device, &someone);
    struct limits limits;

    assert_true(limits_of_device(device, nullptr, &policy, program, job_limit, &limits));
    return limits;
}

static void assert_sizes(struct world *world, uint64_t heap_size, uint64_t max_alloc_size)
{
    struct limits limits = limits_of(world_build(world), (struct program){}, UNKNOWN);

    assert_int_equal(limits.heap_size, heap_size);
    assert_int_equal(limits.max_alloc_size, max_alloc_size);
}

static void the_last_match_wins_for_each_key(void **state)
{
    struct world *world = *state;

    world_add_device(world, 8 * GIB);
    world_add_rule(world)->settings = (struct settings){.heap_size = {"a", SIZE_BYTES, GIB},
                                                        .alloc_share = {"a", SHARE_WHOLE / 4}};
    world_add_rule(world)->settings.heap_size =
        (struct size_setting){"b", SIZE_SHARE, SHARE_WHOLE / 2};
    assert_sizes(world, 4 * GIB, GIB);

    struct rule *other = world_add_rule(world);
    other->match_name = "Another*";
    other->settings.heap_size = (struct size_setting){"c", SIZE_BYTES, MIB};
    assert_sizes(world, 4 * GIB, GIB);
    assert_int_equal(world->table->problems.count, 1);
}

static void only_devices_of_one_gpu_instance_share_memory(void **state)
{
    static const char *const instances[] = {"a/gi1", "a/gi2", "a/gi1", nullptr};
    struct world *world = *state;

    world->probed.is_nvml = true;
    for (size_t i = 0; i < COUNT_OF(instances); i++)
        world_add_device(world, GIB)->gpu_instance = instances[i];

    const struct device *devices = world_build(world);
    assert_true(same_text(devices[0].shared_memory, devices[2].shared_memory));
    assert_null(devices[1].shared_memory);
    assert_null(devices[3].shared_memory);
}

static void each_user_gets_their_own_rules_whoever_asked_before(void **state)
{
    struct world *world = *state;
    struct user member = {someone.uid, {(uint64_t[]){7}, 1}};
    struct user outsider = {someone.uid, {(uint64_t[]){8}, 1}};
    struct user other_member = {someone.uid + 1, member.groups};

    world_add_device(world, 8 * GIB);
    world_add_device(world, 8 * GIB);

    struct rule *rule = world_add_rule_for(world, someone.uid);
    rule->groups = (struct name_list){{(const char *[]){"seven"}, 1}, member.groups};
    *ARENA_APPEND(&world->arena, rule->match_ids) = "0000:01:00.0";
    rule->settings.heap_size = (struct size_setting){"a", SIZE_BYTES, GIB};

    const struct device *devices = world_build(world);
    const struct user *others[] = {&outsider, &someone, &other_member};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_int_equal(policy_for(&devices[0], &member).heap_size, GIB);
        assert_int_equal(policy_for(&devices[1], &member).heap_size, 8 * GIB);
        assert_int_equal(policy_for(&devices[0], others[i]).heap_size, 8 * GIB);
    }
}

static void a_per_user_rule_only_narrows(void **state)
{
    struct world *world = *state;

    world_add_device(world, 8 * GIB);
    world_add_rule(world)->settings.heap_size = (struct size_setting){"a", SIZE_BYTES, 4 * GIB};
    world_add_rule_for(world, someone.uid + 1)->settings.heap_size =
        (struct size_setting){"b", SIZE_BYTES, MIB};
    world_add_rule_for(world, someone.uid)->settings.heap_size =
        (struct size_setting){"c", SIZE_BYTES, 6 * GIB};
    assert_sizes(world, 4 * GIB, 4 * GIB);
    world_add_rule_for(world, someone.uid)->settings.heap_size =
        (struct size_setting){"d", SIZE_BYTES, GIB};
    assert_sizes(world, GIB, GIB);
    assert_int_equal(world->table->devices.items[0].heap_size, 4 * GIB);
}

static void no_setting_gives_more_than_is_there(void **state)
{
    struct world *world = *state;

    world_add_device(world, 2 * GIB)->figures.max_alloc_size = 3 * GIB;
    world_add_rule(world)->settings.heap_size =
        (struct size_setting){"a", SIZE_BYTES, WIRE_INT_MAX};
    assert_sizes(world, 2 * GIB, 2 * GIB);
}

static void a_display_keeps_a_reserve_unless_the_admin_says_otherwise(void **state)
{
    struct world *world = *state;

    world_add_device(world, 4 * GIB)->drives_display = true;
    assert_sizes(world, 4 * GIB - 256 * MIB, 4 * GIB - 256 * MIB);
    world_add_rule(world)->settings.heap_size = (struct size_setting){"a", SIZE_SHARE, SHARE_WHOLE};
    assert_sizes(world, 4 * GIB, 4 * GIB);
}

static void narrow_pointers_keep_sizes_under_4_gib(void **state)
{
    struct world *world = *state;

    world_add_device(world, 8 * GIB);
    assert_in_range(
        limits_of(world_build(world), (struct program){.small_program = true}, UNKNOWN).heap_size,
        3 * GIB, UINT32_MAX);
    world_add_rule(world)->settings.pointer_bits = (struct number_setting){"a", 32};
    assert_sizes(world, MOST_IN_32_BITS, MOST_IN_32_BITS);
    assert_int_equal(
        limits_of(world->table->devices.items, (struct program){}, UNKNOWN).address_bits, 64);
}

static void a_proof_raises_buffers_but_not_svm_and_leaves_room_for_the_driver(void **state)
{
    struct world *world = *state;
    struct probed_device *seen = world_add_device(world, 80 * GIB);

    seen->platform = "NVIDIA CUDA";
    seen->svm = true;
    seen->figures.max_alloc_size = 20 * GIB;

    struct device *device = world_build(world);
    struct driver_record record = driver_record_renew(&world->history, device, device->views.items);
    record.proof =
        &(struct proof){.max_alloc_size = 78 * GIB, .total_size = 78 * GIB, .overhead = known(GIB)};
    history_put(&world->history, &record);
    assert_sizes(world, 80 * GIB, 78 * GIB);

    struct limits limits =
        limits_of(world->table->devices.items, (struct program){}, known(30 * GIB));
    assert_in_range(limits.max_alloc_size, 28 * GIB, 29 * GIB);
    assert_int_equal(limits.max_svm_alloc_size.value, 20 * GIB);
    assert_true(limits.proved);

    seen->version = "2";
    assert_sizes(world, 80 * GIB, 20 * GIB);
}

static void every_plan_covers_the_data_within_the_limits(void **)
{
    const struct limits limits = {.heap_size = 2 * GIB + 5, .max_alloc_size = 512 * MIB + 3};
    const uint64_t overhead = 100 * MIB + 1;

    for (uint64_t size = 1; size <= WIRE_INT_MAX; size += size / 64 + 1) {
        struct fit fit = fit_plan(&limits, overhead, 4096, size);

        assert_true(fit.passes * fit.pieces * fit.piece_size >= size);
        assert_true(fit.piece_size <= limits.max_alloc_size);
        assert_true(fit.pieces * fit.piece_size <= limits.heap_size - overhead);
        assert_true(size <= limits.max_alloc_size || fit.piece_size % 4096 == 0);
    }
    assert_string_equal(fit_plan(&limits, 0, 4096, 512 * MIB).verdict, "one_buffer");
    assert_string_equal(fit_plan(&limits, 0, 4096, 2 * GIB).verdict, "pieces");
    assert_int_equal(fit_plan(&limits, 0, 4096, 2 * GIB).pieces, 4);
    assert_int_equal(fit_plan(&limits, 0, 4096, 5 * GIB).passes, 3);
    assert_string_equal(fit_plan(&(struct limits){}, 0, 4096, 1).verdict, "never");
}

static int make_world(void **state)
{
    *state = xcalloc(1, sizeof(struct world));
    return 0;
}

static int free_world(void **state)
{
    world_free(*state);
    free(*state);
    return 0;
}

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(the_last_match_wins_for_each_key),
        WORLD_TEST(only_devices_of_one_gpu_instance_share_memory),
        WORLD_TEST(each_user_gets_their_own_rules_whoever_asked_before),
        WORLD_TEST(a_per_user_rule_only_narrows),
        WORLD_TEST(no_setting_gives_more_than_is_there),
        WORLD_TEST(a_display_keeps_a_reserve_unless_the_admin_says_otherwise),
        WORLD_TEST(narrow_pointers_keep_sizes_under_4_gib),
        WORLD_TEST(a_proof_raises_buffers_but_not_svm_and_leaves_room_for_the_driver),
        cmocka_unit_test(every_plan_covers_the_data_within_the_limits),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
