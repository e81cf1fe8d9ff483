#include "client/enforce/budget/views.h"

#include "client/lib/devices.h"
#include "client/lib/environment.h"

#define MOST_HEADROOM (256 * MIB)
#define HEAPS_PER_HEADROOM 16

struct budget_view *views_next(struct views *views, const struct view_set *set,
                               const struct budget_view *after)
{
    for (size_t i = after ? (size_t)(after - views->list) + 1 : 0; i < views->n_views; i++)
        if (set->bits[i / 64] >> i % 64 & 1)
            return &views->list[i];
    return NULL;
}

bool held_post(struct views *views, struct held_device *held, const struct usage *wanted,
               uint64_t limit)
{
    struct row *row = &views->attachment.row;
    uint64_t total = usage_total(wanted);

    if (held->slot.known) {
        if (total > held->posted && !row_take(row, held->slot.value, total - held->posted, limit))
            return false;
        if (total < held->posted)
            row_return(row, held->slot.value, held->posted - total);
        held->posted = total;
    }
    held->usage = *wanted;
    return true;
}

void held_update(struct views *views, struct held_device *held)
{
    held_post(views, held, &held->usage, UINT64_MAX);
}

static void bind_view(struct views *views, struct budget_view *view)
{
    struct held_device *held = view->held;

    view->bounds = NULL;
    EACH (bounds, views->attachment.terms.bounds) {
        if (same_text(bounds->device, held->device->id) &&
            same_text(bounds->platform, view->platform) && environment_shows(bounds->device)) {
            view->bounds = bounds;
            held->slot = known(bounds->slot);
            view->restless = bounds->measured && same_text(bounds->platform, PLATFORM_CUDA);
            held->measured = bounds->measured;
            held->usage.estimate = max_u64(held->usage.estimate, bounds->overhead);
        }
    }
    held_update(views, held);
}

static void unplace_helds(struct views *views)
{
    for (struct held_device *held = views->devices; held < views->devices + views->n_devices;
         held++) {
        held->slot = UNKNOWN;
        held->posted = 0;
        held->measured = false;
    }
}

void views_rebind(struct views *views)
{
    /* In another tally, the process's charges are posted afresh. */
    if (views->n_rows != views->attachment.n_rows)
        unplace_helds(views);
    views->n_rows = views->attachment.n_rows;
    for (unsigned i = BUDGET_STRANGER + 1; i < views->n_views; i++)
        bind_view(views, &views->list[i]);
}

void views_renew(struct views *views)
{
    if (attachment_renew(&views->attachment))
        views_rebind(views);
}

void views_disown(struct views *views)
{
    attachment_leave(&views->attachment);
    unplace_helds(views);
    for (unsigned i = 0; i < views->n_devices; i++)
        views->devices[i].usage = (struct usage){0};
    views_rebind(views);
}

static struct held_device *held_of(struct views *views, const struct device_info *device)
{
    for (unsigned i = 0; i < views->n_devices; i++)
        if (same_text(views->devices[i].device->id, device->id))
            return &views->devices[i];
    views->devices[views->n_devices].device = device;
    return &views->devices[views->n_devices++];
}

static unsigned view_of(struct views *views, const struct device_info *device, const char *platform)
{
    for (unsigned i = BUDGET_STRANGER + 1; i < views->n_views; i++)
        if (same_text(views->list[i].held->device->id, device->id) &&
            same_text(views->list[i].platform, platform))
            return i;
    if (views->n_views == BUDGET_VIEWS)
        return BUDGET_STRANGER;

    struct budget_view *view = &views->list[views->n_views];

    *view = (struct budget_view){.held = held_of(views, device), .platform = platform};
    bind_view(views, view);
    return views->n_views++;
}

unsigned views_find(struct views *views, const char *name, const char *platform)
{
    const struct devices_reply *table = attachment_devices(&views->attachment);
    const struct device_info *device = table ? devices_find(table, name) : NULL;
    const struct driver *driver = device ? device_driver(device, platform) : NULL;

    return driver ? view_of(views, device, driver->platform) : BUDGET_STRANGER;
}

const struct limit_slot *view_slot(const struct views *views, const struct budget_view *view)
{
    return &views->attachment.limits->slots[view->bounds->slot];
}

uint64_t view_heap(const struct views *views, const struct budget_view *view)
{
    if (!view->bounds)
        return 0;
    return min_u64(view_slot(views, view)->heap_size, view->bounds->heap_size);
}

static uint64_t headroom(const struct budget_view *view, uint64_t heap)
{
    return view->restless ? min_u64(MOST_HEADROOM, heap / HEAPS_PER_HEADROOM) : 0;
}

uint64_t view_ceiling(const struct views *views, const struct budget_view *view)
{
    uint64_t heap = view_heap(views, view);

    return heap - headroom(view, heap);
}

static uint64_t driver_most(const struct bounds *bounds, enum budget_shape shape)
{
    if (shape == BUDGET_SVM)
        return value_or(bounds->max_svm_alloc_size, bounds->max_alloc_size);
    return shape == BUDGET_BUFFER ? bounds->max_alloc_size : UINT64_MAX;
}

uint64_t view_most(const struct views *views, const struct budget_view *view,
                   enum budget_shape shape)
{
    if (!view->bounds)
        return 0;

    uint64_t heap = view_heap(views, view);
    /* CUDA states no largest buffer, but all that it calls free must fit in one. */
    uint64_t expected = view->restless ? 0 : view->bounds->overhead;
    uint64_t overhead = max_u64(expected, view->held->usage.fixed);

    return largest_buffer(heap, view_slot(views, view)->alloc_share,
                          overhead + headroom(view, heap), driver_most(view->bounds, shape));
}

bool view_limits(const struct views *views, const struct budget_view *view,
                 struct budget_limits *limits)
{
    *limits = (struct budget_limits){
        .heap_size = view_heap(views, view),
        .max_alloc_size = view_most(views, view, BUDGET_BUFFER),
        .max_svm_alloc_size = view_most(views, view, BUDGET_SVM),
        .charge_use_host_ptr = !view->bounds || view->bounds->charge_use_host_ptr,
        .charge_alloc_host_ptr = !view->bounds || view->bounds->charge_alloc_host_ptr,
    };
    return view->bounds;
}

uint64_t view_job_total(struct views *views, const struct budget_view *view)
{
    if (!view->bounds)
        return 0;
    row_reap(&views->attachment.row, view->bounds->slot);
    return row_total(&views->attachment.row, view->bounds->slot);
}
