/* What this process holds on each device, kept in step with the job's counters. */
#pragma once

#include "client/enforce/budget/attachment.h"
#include "client/enforce/budget/usage.h"

/* One device, however many drivers reach it. */
struct held_device {
    const struct device_info *device;
    struct usage usage;
    maybe_u64 slot;  /* unknown if the counters have no column for it */
    uint64_t posted; /* what they show for this process */
    bool measured;
    /* As the daemon last told them: what the job has and could get, and why no more. */
    uint64_t pool_heap;
    char bound[96];
};

/* One device under one driver. */
struct budget_view {
    struct held_device *held; /* nullptr for BUDGET_STRANGER */
    const char *platform;
    bool inside;          /* the job */
    struct bounds bounds; /* if so; its texts are not kept */
    /* See api_traits. Such a view leaves headroom, and is measured by the clock as well. */
    bool grows_at_launch;
};

/* Begins as {.n_views = 1}, which is the stranger. The caller holds the lock; see attachment.h. */
struct views {
    struct attachment attachment;
    uint64_t n_rows;
    struct budget_view list[BUDGET_VIEWS];
    struct held_device devices[BUDGET_VIEWS];
    unsigned n_views;
    unsigned n_devices;
};

/* Declares `item` and points it at each member of a struct view_set in turn. */
#define EACH_VIEW(item, views, set) \
    for (struct budget_view * (item) = nullptr; ((item) = views_next(views, set, item));)

struct budget_view *views_next(struct views *views, const struct view_set *set,
                               const struct budget_view *after);

unsigned views_find(struct views *views, const char *name, const char *platform);

/* Follows the job's new terms. */
void views_rebind(struct views *views);

/* For a forked child, whose parent keeps the charges. */
void views_disown(struct views *views);

/* Only for a view inside the job. */
const struct limit_slot *view_slot(const struct views *views, const struct budget_view *view);

/* Whether the job gets its memory there from the pool, in steps. */
bool view_is_pooled(const struct views *views, const struct budget_view *view);

/* False, with all sizes 0, outside the job. */
bool view_limits(const struct views *views, const struct budget_view *view,
                 struct budget_limits *limits);

/* These give 0 outside the job. The heap is the size that the program is told. */
uint64_t view_heap(const struct views *views, const struct budget_view *view);
uint64_t view_most(const struct views *views, const struct budget_view *view,
                   enum budget_shape shape);

/* The part of the heap that allocations leave for kernel launches, unless that is charged. */
uint64_t view_headroom(const struct views *views, const struct budget_view *view);

/* What the whole job has charged there, once its dead are refunded. */
uint64_t view_job_total(struct views *views, const struct budget_view *view);

/* Makes `wanted` the usage, if the job then stays within its limit, and `spare` below its heap. */
bool view_post(struct views *views, const struct budget_view *view, const struct usage *wanted,
               uint64_t spare);

/* Posts a change to the usage that cannot be refused. */
void held_update(struct views *views, struct held_device *held);

/* Asks for a limit of `size`, or with 0 only for the heap, if the daemon could have more. */
bool view_extend(struct views *views, const struct budget_view *view, uint64_t size);
