/*
 * A seeded model test. Random operations go both to the ledger and to a plain list that works every
 * figure out from scratch; after each one, the two must agree.
 */
#include <json.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/ledger/admission.h"
#include "daemon/ledger/capacity.h"
#include "daemon/ledger/snapshot.h"
#include "tests/unit/world.h"

#include <cmocka.h>

#define SEEDS 40
#define STEPS 1500
#define DEVICES 2
#define PIDS 6
#define DEVICE_SIZE (8 * GIB)
#define CAPPED_UID 1
#define CAP (3 * GIB)

struct entry {
    char id[LEASE_ID_SIZE];
    bool live;
    bool named;
    uint64_t uid;
    uint64_t size;
    uint64_t used;
    size_t device;
    maybe_u64 expires_ms;
    struct entry *parent;
    bool held_by[PIDS];
};

struct model {
    unsigned short random[3];
    uint64_t now_ms;
    uint64_t heap_size;
    uint64_t pass;
    struct entry entries[STEPS];
    size_t count;
    size_t granted, refused;

    struct world world;
    struct quota quota;
    struct ledger ledger;
};

#define EACH_LIVE(each, model)                                                                 \
    for (struct entry * (each) = (model)->entries; (each) < (model)->entries + (model)->count; \
         (each)++)                                                                             \
        if ((each)->live)

static uint64_t draw(struct model *model, uint64_t below)
{
    return (uint64_t)nrand48(model->random) % below;
}

static uint64_t draw_size(struct model *model)
{
    return (1 + draw(model, 12)) * 256 * MIB;
}

static struct entry *draw_entry(struct model *model)
{
    struct entry *chosen = NULL;
    uint64_t seen = 0;

    EACH_LIVE (entry, model)
        chosen = draw(model, ++seen) == 0 ? entry : chosen;
    return chosen;
}

static struct account *account_of(struct model *model, size_t device)
{
    return model->world.table->devices.items[device].account;
}

/* The sum over the top level of one card, or over one parent's children; for one user or all. */
static uint64_t taken(struct model *model, size_t device, const struct entry *parent, maybe_u64 uid)
{
    uint64_t sum = 0;

    EACH_LIVE (entry, model)
        if (entry->device == device && entry->parent == parent &&
            entry->uid == value_or(uid, entry->uid))
            sum += parent ? entry->size : max_u64(entry->size, entry->used);
    return sum;
}

static bool model_admits(struct model *model, const struct entry *entry, uint64_t size,
                         uint64_t more)
{
    if (entry->parent)
        return taken(model, entry->device, entry->parent, UNKNOWN) + more + entry->parent->used <=
               entry->parent->size;
    if (entry->uid == CAPPED_UID &&
        (size > CAP ||
         more > sub_capped(CAP, taken(model, entry->device, NULL, known(CAPPED_UID)))))
        return false;
    return size <= model->heap_size &&
           more <= sub_capped(model->heap_size, taken(model, entry->device, NULL, UNKNOWN));
}

static bool is_kept_alive(struct model *model, const struct entry *entry)
{
    if (value_or(entry->expires_ms, UINT64_MAX) <= model->now_ms ||
        (entry->parent && !entry->parent->live))
        return false;
    EACH_LIVE (child, model)
        if (child->parent == entry && !child->named)
            return true;
    return entry->named || memchr(entry->held_by, true, PIDS);
}

static void settle(struct model *model)
{
    for (bool changed = true; changed;) {
        changed = false;
        EACH_LIVE (entry, model)
            if (!is_kept_alive(model, entry)) {
                entry->live = false;
                changed = true;
            }
    }
}

static struct holder *holder_of(struct ledger *ledger, uint64_t pid)
{
    struct holder *holder = holders_find(ledger, pid);

    return holder ? holder : holders_add(ledger, &(struct process){.pid = pid});
}

static void hold(struct model *model, struct entry *entry, bool joined)
{
    uint64_t pid = draw(model, PIDS);

    entry->held_by[pid] = true;
    hold_add(&model->ledger, holder_of(&model->ledger, pid), ledger_find(&model->ledger, entry->id),
             joined);
}

/* The ledger must decide as the model does: it neither overbooks nor refuses what fits. */
static bool judge(struct model *model, const struct entry *entry, struct demand *demand,
                  uint64_t more)
{
    struct account *account = account_of(model, entry->device);
    struct user owner = {.uid = entry->uid};
    struct fault fault;

    demand->owner = &owner;
    demand->accounts = (account_list){&account, 1};
    demand->parent = entry->parent ? ledger_find(&model->ledger, entry->parent->id) : NULL;

    bool fits =
        admission_judge(&model->ledger, demand, ++model->pass, &account, &fault) == JUDGED_FITS;
    assert_int_equal(fits, model_admits(model, entry, demand->size, more));
    model->granted += fits;
    model->refused += !fits;
    return fits;
}

static void do_reserve(struct model *model)
{
    struct entry *entry = &model->entries[model->count];
    struct entry *parent = draw(model, 3) == 0 ? draw_entry(model) : NULL;

    if (parent &&
        (parent->used || lease_depth(ledger_find(&model->ledger, parent->id)) == LEASE_MOST_DEPTH))
        return;
    *entry = (struct entry){
        .named = draw(model, 2), .uid = draw(model, 3), .size = draw_size(model), .parent = parent};
    entry->device = parent ? parent->device : draw(model, DEVICES);
    entry->expires_ms = draw(model, 2) ? known(model->now_ms + 1 + draw(model, 1000)) : UNKNOWN;
    snprintf(entry->id, sizeof(entry->id), "%016zx", model->count);
    if (!judge(model, entry, &(struct demand){.size = entry->size}, entry->size))
        return;

    struct lease_terms terms = {
        .id = entry->id,
        .name = entry->named ? entry->id : NULL,
        .owner.uid = entry->uid,
        .expires_ms = entry->expires_ms,
        .parent = parent ? ledger_find(&model->ledger, parent->id) : NULL,
    };
    lease_add_share(ledger_add(&model->ledger, &terms), account_of(model, entry->device),
                    entry->size);
    entry->live = true;
    model->count++;
    if (!entry->named)
        hold(model, entry, false);
}

static void do_resize(struct model *model, struct entry *entry)
{
    struct lease *lease = ledger_find(&model->ledger, entry->id);
    uint64_t size = max_u64(draw_size(model), taken(model, entry->device, entry, UNKNOWN));
    uint64_t more = sub_capped(size, max_u64(entry->size, entry->used));

    if (size > entry->size &&
        !judge(model, entry, &(struct demand){.size = size, .growing = lease}, more))
        return;
    share_resize(lease->shares, size);
    entry->size = size;
}

static void do_measure(struct model *model)
{
    for (size_t device = 0; device < DEVICES; device++)
        account_forget_use(account_of(model, device));
    EACH_LIVE (entry, model) {
        struct lease *lease = ledger_find(&model->ledger, entry->id);

        entry->used = entry->parent || lease->children || draw(model, 4) ? 0 : draw_size(model);
        assert_true(holders_book_use(lease, NULL, account_of(model, entry->device), entry->used));
    }
}

static void do_death(struct model *model, bool noticed)
{
    uint64_t pid = draw(model, PIDS);

    EACH_LIVE (entry, model)
        entry->held_by[pid] = false;
    if (noticed && holders_find(&model->ledger, pid))
        holder_died(&model->ledger, holders_find(&model->ledger, pid));
}

static void do_reload(struct model *model)
{
    model->heap_size = (1 + draw(model, 4)) * DEVICE_SIZE / 4;
    model->world.config.rules.items[0].settings.heap_size =
        (struct size_setting){"test", SIZE_BYTES, model->heap_size};
    world_build(&model->world);
    ledger_bind(&model->ledger, model->world.table);
}

static struct holder *find_survivor(void *context, const struct stored_hold *stored)
{
    struct model *model = context;

    EACH_LIVE (entry, model)
        if (entry->held_by[stored->pid])
            return holder_of(&model->ledger, stored->pid);
    return NULL;
}

/* A process dies, and time passes, while the daemon is down. */
static void do_restart(struct model *model)
{
    struct arena arena = {0};
    LIST_OF(struct json_object *) records = {0};

    for (const struct lease *lease = model->ledger.leases; lease; lease = lease->by_id.next) {
        struct snapshot snapshot = snapshot_take(lease, "boot", &arena);
        struct json_object *record = codec_encode(&snapshot_type, &snapshot);

        *ARENA_APPEND(&arena, records) = json_tokener_parse(json_object_to_json_string(record));
        json_object_put(record);
    }
    ledger_clear(&model->ledger);
    assert_null(model->quota.users);
    model->ledger = (struct ledger){.quota = &model->quota};
    do_death(model, false);
    model->now_ms += draw(model, 100);

    EACH (record, records) {
        struct snapshot snapshot;

        assert_null(codec_decode(&snapshot_type, *record, &snapshot));
        assert_null(snapshot_check(&model->ledger, &snapshot));
        snapshot_restore(&model->ledger, &snapshot, find_survivor, model);
        json_object_put(*record);
    }
    snapshot_end_abandoned(&model->ledger);
    ledger_bind(&model->ledger, model->world.table);
    EACH_LIVE (entry, model)
        entry->used = 0;
    arena_free(&arena);
}

static void step(struct model *model)
{
    struct entry *entry = draw_entry(model);
    uint64_t choice = draw(model, 20);

    if (choice < 9 || !entry) {
        do_reserve(model);
    } else if (choice < 12) {
        do_resize(model, entry);
    } else if (choice < 13) {
        entry->live = false;
        ledger_end(&model->ledger, ledger_find(&model->ledger, entry->id));
    } else if (choice < 14) {
        hold(model, entry, true);
    } else if (choice < 15) {
        do_death(model, true);
    } else if (choice < 16) {
        do_measure(model);
    } else if (choice < 17) {
        do_reload(model);
    } else if (choice < 18) {
        do_restart(model);
    } else {
        model->now_ms += draw(model, 200);
    }
    ledger_expire(&model->ledger, model->now_ms);
    settle(model);
}

static void compare(struct model *model)
{
    size_t live = 0;

    EACH_LIVE (entry, model) {
        const struct lease *lease = ledger_find(&model->ledger, entry->id);

        assert_non_null(lease);
        assert_int_equal(lease->shares->size, entry->size);
        assert_int_equal(lease->shares->pool.promised, taken(model, entry->device, entry, UNKNOWN));
        assert_true(lease->shares->pool.promised <= entry->size);
        live++;
    }
    assert_int_equal(HASH_CNT(by_id, model->ledger.leases), live);
    for (size_t device = 0; device < DEVICES; device++) {
        struct capacity capacity =
            capacity_of(&model->ledger, account_of(model, device)->device, model->now_ms);

        assert_int_equal(capacity.reserved, taken(model, device, NULL, UNKNOWN));
        assert_int_equal(capacity.available.value, sub_capped(model->heap_size, capacity.reserved));
    }
}

static void run_seed(unsigned short seed)
{
    struct model *model = xcalloc(1, sizeof(*model));

    model->random[1] = seed;
    model->ledger.quota = &model->quota;
    for (size_t device = 0; device < DEVICES; device++)
        world_add_device(&model->world, DEVICE_SIZE);
    world_add_rule(&model->world);
    world_add_rule_for(&model->world, CAPPED_UID)->settings.heap_size =
        (struct size_setting){"test", SIZE_BYTES, CAP};
    do_reload(model);
    for (size_t i = 0; i < STEPS; i++) {
        step(model);
        compare(model);
    }
    assert_true(model->granted > STEPS / 20 && model->refused > STEPS / 20);
    ledger_clear(&model->ledger);
    assert_null(model->quota.users);
    world_free(&model->world);
    free(model);
}

static void the_ledger_agrees_with_its_model(void **state)
{
    (void)state;
    for (unsigned short seed = 1; seed <= SEEDS; seed++) {
        print_message("seed %u\n", seed);
        run_seed(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_ledger_agrees_with_its_model)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
