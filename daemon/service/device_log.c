#include "daemon/service/device_log.h"

#include "daemon/base/log.h"
#include "daemon/devices/diagnosis.h"
#include "proto/units.h"

static bool has_problem(const struct table *table, const struct problem *problem)
{
    EACH (known_one, table->problems)
        if (same_text(known_one->source, problem->source) &&
            same_text(known_one->message, problem->message))
            return true;
    return false;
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
    EACH (problem, table->problems)
        if (problem->message != still_probing && !has_problem(old, problem))
            log_event(LOG_WARNING, "problem", problem->source, "%s", problem->message);
}

void device_log_driver(const struct device *device, const struct driver_record *record,
                       bool voids_proof)
{
    struct arena arena = {0};
    const char *change = driver_record_describe_change(record, &arena);

    if (change)
        log_event(LOG_WARNING, "driver-update", device->id, "%s", change);
    if (voids_proof)
        log_event(LOG_NOTICE, "proof-void", device->id,
                  "the proof does not hold for driver %s; run gpumemctl verify",
                  record->current.version);
    arena_free(&arena);
}
