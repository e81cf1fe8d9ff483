#include "daemon/service/device_log.h"

#include "daemon/base/hash.h"
#include "daemon/base/log.h"
#include "daemon/devices/diagnosis.h"
#include "proto/units.h"

struct logged_problem {
    UT_hash_handle hh;
};

static const char *problem_key(const struct problem *problem, struct arena *arena)
{
    return arena_printf(arena, "%s\n%s", problem->source, problem->message);
}

/* Every rule can be a problem, so the old ones are found by hash. */
static void log_new_problems(problem_list old, problem_list problems)
{
    struct arena arena = {};
    struct logged_problem *logged = nullptr, *entry;

    /* Most tables repeat the last one's problems, after those of the drivers. */
    for (; old.count > 0 && problems.count > 0; old.count--, problems.count--) {
        const struct problem *a = &old.items[old.count - 1],
                             *b = &problems.items[problems.count - 1];

        if (!same_text(a->source, b->source) || !same_text(a->message, b->message))
            break;
    }
    EACH (problem, old) {
        const char *key = problem_key(problem, &arena);

        entry = arena_calloc(&arena, 1, sizeof(*entry));
        HASH_ADD_KEYPTR(hh, logged, key, strlen(key), entry);
    }
    EACH (problem, problems) {
        const char *key = problem_key(problem, &arena);

        HASH_FIND_STR(logged, key, entry);
        if (!entry && problem->message != still_probing)
            log_event(LOG_WARNING, "problem", problem->source, "%s", problem->message);
    }
    HASH_CLEAR(hh, logged);
    arena_free(&arena);
}

void device_log_table(const struct table *old, const struct table *table)
{
    static const struct table none;

    old = old ? old : &none;
    EACH (device, table->devices) {
        const struct device *before = table_find(old, device->id);

        if (!before || before->heap_size != device->heap_size)
            log_event(LOG_INFO, "device", device->id, "%s, heap %s of %s",
                      device_seen(device)->name, format_size(device->heap_size).text,
                      format_size(device->size).text);
    }
    EACH (device, old->devices)
        if (!table_find(table, device->id))
            log_event(LOG_WARNING, "device-lost", device->id,
                      "%s is gone; its reservations are kept", device_seen(device)->name);
    log_new_problems(old->problems, table->problems);
}

void device_log_driver(const struct device *device, const struct driver_record *record,
                       bool voids_proof)
{
    struct arena arena = {};
    const char *change = driver_record_describe_change(record, &arena);

    if (change)
        log_event(LOG_WARNING, "driver-update", device->id, "%s", change);
    if (voids_proof)
        log_event(LOG_NOTICE, "proof-void", device->id,
                  "the proof does not hold for driver %s; run gpumemctl verify",
                  record->current.version);
    arena_free(&arena);
}
