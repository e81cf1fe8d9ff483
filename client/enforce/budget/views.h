/* What this process holds on each device, kept in step with the job's tally. The caller holds the
 * lock. */
#pragma once

#include "client/enforce/budget/attachment.h"
#include "client/enforce/budget/usage.h"

/* One device, however many drivers reach it. */
struct held_device {
    const struct device_info *device;
    struct usage usage;
    maybe_u64 slot;  /* unknown if the tally has no column for it */
    uint64_t posted; /* what the tally shows for this process */
    bool measured;
};

struct budget_view {
    struct held_device *held; /* NULL for BUDGET_STRANGER */
    const char *platform;
    const struct bounds *bounds; /* NULL outside the job */
    /*
     * CUDA's driver takes memory at kernel launches, where nothing can refuse it. Such a view
     * leaves headroom, and is measured by the clock as well.
     */
    bool restless;
};

/* Begins as {.n_views = 1}, which is the stranger. */
struct views {
    struct attachment attachment;
    uint64_t n_rows;
    struct budget_view list[BUDGET_VIEWS];
    struct held_device devices[BUDGET_VIEWS];
    unsigned n_views;
    unsigned n_devices;
};

/* Declares `item` and points it at each member of a struct budget_views in turn. */
#define EACH_VIEW(item, views, set) \
    for (struct budget_view * (item) = NULL; ((item) = views_next(views, set, item));)

struct budget_view *views_next(struct views *views, const struct view_set *set,
                               const struct budget_view *after);

unsigned views_find(struct views *views, const char *name, const char *platform);

/* Follows the job's terms, after any attempt to join. */
void views_rebind(struct views *views);

/* Joins again and follows the new terms, if the old ones are out of date. */
void views_renew(struct views *views);

/* For a forked child, whose parent keeps the charges. */
void views_disown(struct views *views);

/* False, with all sizes 0, outside the job. */
bool view_limits(const struct views *views, const struct budget_view *view,
                 struct budget_limits *limits);

/* These give 0 outside the job. The ceiling is the heap less any headroom. */
uint64_t view_ceiling(const struct views *views, const struct budget_view *view);
uint64_t view_heap(const struct views *views, const struct budget_view *view);
uint64_t view_most(const struct views *views, const struct budget_view *view,
                   enum budget_shape shape);

/* Only for a view inside the job. */
const struct limit_slot *view_slot(const struct views *views, const struct budget_view *view);

/* What the whole job has charged there, once its dead are refunded. */
uint64_t view_job_total(struct views *views, const struct budget_view *view);

/* Makes `wanted` the card's holding, if the job then stays within `limit`. */
bool held_post(struct views *views, struct held_device *held, const struct usage *wanted,
               uint64_t limit);

/* Posts a change to the card's holding that cannot be refused. */
void held_update(struct views *views, struct held_device *held);
