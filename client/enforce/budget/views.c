#include "client/enforce/budget/views.h"

#include <stdio.h>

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
    return nullptr;
}

static uint64_t slot_limit(const struct views *views, const struct held_device *held)
{
    return views->attachment.forgotten ? 0
                                       : views->attachment.limits->slots[held->slot.value].limit;
}

void held_update(struct views *views, struct held_device *held)
{
    struct row *row = &views->attachment.row;
    uint64_t total = usage_total(&held->usage);

    if (!held->slot.known)
        return;
    if (total > held->posted)
        row_take(row, held->slot.value, total - held->posted, UINT64_MAX);
    if (total < held->posted)
        row_return(row, held->slot.value, held->posted - total);
    held->posted = total;
}

/* The daemon lowers a limit, then reads the charges; so this charges, then reads the limit. */
bool view_post(struct views *views, const struct budget_view *view, const struct usage *wanted,
               uint64_t spare)
{
    struct held_device *held = view->held;
    struct row *row = &views->attachment.row;
    uint64_t more = sub_capped(usage_total(wanted), held->posted);

    if (!view->inside)
        return false;

    uint64_t limit = slot_limit(views, held);
    uint64_t most = min_u64(limit, sub_capped(view_heap(views, view), spare));
    if (more > 0 && !row_take(row, held->slot.value, more, most))
        return false;
    held->posted += more;

    bool stands = more == 0 || slot_limit(views, held) >= limit ||
                  row_total(row, held->slot.value) <= slot_limit(views, held);
    if (stands)
        held->usage = *wanted;
    held_update(views, held);
    return stands;
}

/* Two devices can turn out to be one, which has the first one's column. */
static void move_to_slot(struct views *views, struct held_device *held, uint64_t slot)
{
    struct held_device before = *held;

    if (held->slot.known && held->slot.value == slot)
        return;
    held->slot = known(slot);
    held->posted = 0;
    held_update(views, held);
    if (before.slot.known)
        row_return(&views->attachment.row, before.slot.value, before.posted);
}

static uint64_t headroom_in(uint64_t heap)
{
    return min_u64(MOST_HEADROOM, heap / HEAPS_PER_HEADROOM);
}

/* A view whose device or driver the daemon has lost sight of keeps its bounds. */
static void bind_view(struct views *views, struct budget_view *view)
{
    const struct attach_terms *terms = views->attachment.terms;
    struct held_device *held = view->held;
    const struct device_info *device = devices_find(terms->table, held->device->id);

    held->device = device ? device : held->device;
    EACH (bounds, terms->reply.bounds) {
        if (!same_text(bounds->device, held->device->id))
            continue;
        move_to_slot(views, held, bounds->slot);
        held->measured = bounds->measured;
        if (!same_text(bounds->platform, view->platform))
            continue;
        view->bounds = *bounds;
        view->inside = !bounds->outside && environment_shows(terms->table, held->device->id);
        view->grows_at_launch =
            bounds->measured && apis[api_of_platform(view->platform)].grows_at_launch;
        held->usage.estimate = max_u64(held->usage.estimate, bounds->overhead);
    }
    /* In the pool, headroom that was not charged would be given to someone else. */
    if (view->grows_at_launch)
        held->usage.headroom =
            view_is_pooled(views, view) ? headroom_in(view->bounds.heap_size) : 0;
    held_update(views, held);
}

static void leave_row(struct views *views)
{
    for (unsigned i = 0; i < views->n_devices; i++) {
        views->devices[i].slot = UNKNOWN;
        views->devices[i].posted = views->devices[i].pool_heap = 0;
        views->devices[i].measured = false;
        views->devices[i].bound[0] = '\0';
    }
    for (unsigned i = 0; i < views->n_views; i++)
        views->list[i].inside = false;
}

void views_rebind(struct views *views)
{
    /* In another job's counters, the process's charges are posted afresh. */
    if (views->n_rows != views->attachment.n_rows)
        leave_row(views);
    views->n_rows = views->attachment.n_rows;
    for (unsigned i = BUDGET_STRANGER + 1; i < views->n_views; i++)
        bind_view(views, &views->list[i]);
}

void views_disown(struct views *views)
{
    attachment_leave(&views->attachment);
    leave_row(views);
    for (unsigned i = 0; i < views->n_devices; i++)
        views->devices[i].usage = (struct usage){};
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
    const struct attachment *attachment = &views->attachment;
    const struct device_info *device =
        attachment->limits ? devices_find(attachment->terms->table, name) : nullptr;
    const struct driver *driver = device ? device_driver(device, platform) : nullptr;

    return driver ? view_of(views, device, driver->platform) : BUDGET_STRANGER;
}

const struct limit_slot *view_slot(const struct views *views, const struct budget_view *view)
{
    return &views->attachment.limits->slots[view->held->slot.value];
}

bool view_is_pooled(const struct views *views, const struct budget_view *view)
{
    return view->inside && view_slot(views, view)->bound == LIMIT_POOL &&
           !views->attachment.forgotten;
}

uint64_t view_heap(const struct views *views, const struct budget_view *view)
{
    if (!view->inside)
        return 0;
    return min_u64(view->bounds.heap_size, view_is_pooled(views, view)
                                               ? view->held->pool_heap
                                               : slot_limit(views, view->held));
}

uint64_t view_headroom(const struct views *views, const struct budget_view *view)
{
    return view->grows_at_launch && !view->held->usage.headroom
               ? headroom_in(view_heap(views, view))
               : 0;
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
    if (!view->inside)
        return 0;

    const struct usage *usage = &view->held->usage;
    /* CUDA states no largest buffer, but all that it calls free must fit in one. */
    uint64_t overhead = max_u64(view->grows_at_launch ? 0 : view->bounds.overhead, usage->fixed);

    return largest_buffer(view_heap(views, view), view_slot(views, view)->alloc_share,
                          overhead + usage->headroom + view_headroom(views, view),
                          driver_most(&view->bounds, shape));
}

bool view_limits(const struct views *views, const struct budget_view *view,
                 struct budget_limits *limits)
{
    *limits = (struct budget_limits){
        .heap_size = view_heap(views, view),
        .max_alloc_size = view_most(views, view, BUDGET_BUFFER),
        .max_svm_alloc_size = view_most(views, view, BUDGET_SVM),
        .charge_use_host_ptr = !view->inside || view->bounds.charge_use_host_ptr,
        .charge_alloc_host_ptr = !view->inside || view->bounds.charge_alloc_host_ptr,
    };
    return view->inside;
}

uint64_t view_job_total(struct views *views, const struct budget_view *view)
{
    if (!view->inside)
        return 0;
    row_reap(&views->attachment.row, view->held->slot.value);
    return row_total(&views->attachment.row, view->held->slot.value);
}

bool view_extend(struct views *views, const struct budget_view *view, uint64_t size)
{
    struct held_device *held = view->held;
    struct extend_reply reply = {};
    struct raw_reply raw;

    if (!view->inside || view_slot(views, view)->bound == LIMIT_RESERVATION ||
        views->attachment.forgotten)
        return false;
    held->bound[0] = '\0';
    if (attachment_extend(&views->attachment, held->device->id, size, &reply, &raw)) {
        held->pool_heap = reply.heap_size;
        snprintf(held->bound, sizeof(held->bound), "%s", reply.bound);
    }
    raw_reply_free(&raw);
    return reply.granted;
}
