/* What is remembered about each device and driver across restarts: its figures, and its proof. */
#pragma once

#include "daemon/devices/table.h"

#define DRIVER_RECORD_FORMAT 1

/* A driver's version, and what it reported. */
struct driver_version {
    const char *version;
    struct figures untouched;
    struct figures unlocked;
};

struct driver_record {
    uint64_t format;
    const char *device;
    const char *name; /* another card in the same slot must not inherit the proof */
    const char *platform;
    const char *family;
    maybe_u64 install; /* tells apart versions of one driver that are installed side by side */
    struct driver_version current;
    const struct driver_version *previous; /* only if the last update changed the figures */
    const struct proof *proof;             /* made under `current` */
    /* For a GPU, where and in which boot it was last shown. nullptr in older records. */
    const char *pci;
    const char *boot;
    maybe_u64 plug;
};

extern const struct codec_type driver_record_type;

/* Grows only when a record changes, so nothing is freed early. */
struct history {
    struct arena arena;
    LIST_OF(struct driver_record *) records;
    const char *boot; /* the present one */
};

/* The record about the view's driver version, or else about one that the device no longer has. */
const struct driver_record *history_find(const struct history *history, const struct device *device,
                                         const struct driver_view *view);

/* Keeps a copy, in place of the record about the same device and driver. Returns the copy. */
const struct driver_record *history_put(struct history *history,
                                        const struct driver_record *record);

/* If memory in use may have lowered the view's figures, raises them to those of its record. */
void history_restore_figures(const struct history *history, const struct device *device,
                             struct driver_view *view, struct arena *arena);

/* Whether the view's record is about this very device and driver version. */
bool driver_record_is_current(const struct driver_view *view);

/* Whether it is current, and renewing it would change nothing. */
bool driver_record_is_fresh(const struct history *history, const struct device *device,
                            const struct driver_view *view);

/* Whether a driver has shown a GPU in this boot, or ever showed one that is still on the bus. */
bool history_knows_a_gpu(const struct history *history, const struct host *host);

/* The record that the view should have now. It points into the view and its old record. */
struct driver_record driver_record_renew(const struct history *history, const struct device *device,
                                         const struct driver_view *view);

/* "the update from driver 1 to 2 changed the total from ...", or nullptr if none did. */
const char *driver_record_describe_change(const struct driver_record *record, struct arena *arena);

static inline const struct proof *view_proof(const struct driver_view *view)
{
    return driver_record_is_current(view) ? view->record->proof : nullptr;
}
