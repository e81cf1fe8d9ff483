/* A machine for tests of the core: a table built from devices and rules that the test states. */
#pragma once

#include "daemon/devices/table_build.h"

struct world {
    struct arena arena;
    struct probe_result probed;
    struct host host;
    struct config config;
    struct history history;
    struct table *table;
};

/* Adds a GPU whose id is its address, under a driver of no known family. */
static inline struct probed_device *world_add_device(struct world *world, uint64_t size)
{
    size_t ordinal = world->probed.trials[TRIAL_UNTOUCHED].count;
    struct probed_device *seen = ARENA_APPEND(&world->arena, world->probed.trials[TRIAL_UNTOUCHED]);
    const char *pci = arena_printf(&world->arena, "0000:%02zx:00.0", ordinal + 1);

    world->probed.source = world->probed.library = "test";
    *seen = (struct probed_device){
        .platform = "Test",
        .name = "Card",
        .vendor = "Test",
        .version = "1",
        .type = "gpu",
        .key = pci,
        .pci = pci,
        .ordinal = ordinal,
        .figures = {size, size, 64},
    };
    return seen;
}

static inline struct rule *world_add_rule(struct world *world)
{
    struct rule *rule = ARENA_APPEND(&world->arena, world->config.rules);

    *rule = (struct rule){.title = "[test]", .origin = "test:1"};
    return rule;
}

static inline struct rule *world_add_rule_for(struct world *world, uint64_t uid)
{
    struct rule *rule = world_add_rule(world);

    *ARENA_APPEND(&world->arena, rule->users.names) = "someone";
    *ARENA_APPEND(&world->arena, rule->users.ids) = uid;
    return rule;
}

/* Returns the first card. */
static inline struct device *world_build(struct world *world)
{
    const struct probe_result *probed = &world->probed;

    table_free(world->table);
    world->table = table_build(
        &(struct table_inputs){{&probed, 1}, &world->host, &world->config, &world->history});
    return world->table->devices.items;
}

static inline void world_free(struct world *world)
{
    table_free(world->table);
    arena_free(&world->history.arena);
    arena_free(&world->arena);
}
