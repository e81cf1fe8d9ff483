#include "client/enforce/budget/charging.h"

static maybe_u64 use_of(const struct use_reply *reply, const struct held_device *held)
{
    EACH (use, reply->use)
        if (held->measured && same_text(use->device, held->device->id))
            return use->used;
    return UNKNOWN;
}

static void ask_use(struct views *views, struct use_reply *reply, struct raw_reply *raw)
{
    *reply = (struct use_reply){0};
    *raw = (struct raw_reply){0};
    for (unsigned i = 0; i < views->n_devices; i++) {
        if (views->devices[i].measured) {
            attachment_measure(&views->attachment, reply, raw);
            return;
        }
    }
}

static void measure_helds(struct views *views, bool after_load, bool context_ended)
{
    struct use_reply reply;
    struct raw_reply raw;

    ask_use(views, &reply, &raw);
    for (struct held_device *held = views->devices; held < views->devices + views->n_devices;
         held++) {
        maybe_u64 used = use_of(&reply, held);

        /* NVML stops listing a process when its last context ends. */
        if (context_ended && held->usage.measured.known && !used.known)
            used = known(0);
        usage_measure(&held->usage, used, after_load);
        held_update(views, held);
    }
    raw_reply_free(&raw);
}

void charging_measure(struct views *views, bool after_load)
{
    measure_helds(views, after_load, false);
}

void charging_context_ended(struct views *views)
{
    measure_helds(views, false, true);
}

const struct budget_view *charging_too_large(struct views *views,
                                             const struct budget_charge *charge)
{
    const struct budget_view *exceeded = NULL;

    if (charge->shape == BUDGET_BULK)
        return NULL;
    EACH_VIEW(view, views, &charge->views)
    {
        uint64_t most = view_most(views, view, charge->shape);

        /* Where the job may have nothing at all, size is not the reason. */
        if (most > 0 && charge->size > most)
            exceeded = view;
        else if (charge->shape != BUDGET_SVM)
            return NULL;
    }
    return exceeded;
}

/*
 * A driver may take more than it is asked for. So all growth since the last measurement may count
 * double, and a `wary` attempt leaves room for that: it fails each time the room halves.
 */
static uint64_t uncertainty(const struct views *views, const struct budget_view *view)
{
    const struct usage *usage = &view->held->usage;

    if (!view->restless)
        return view->held->measured ? usage->grown : 0;
    /* Small blocks keep whole pages from being freed with their neighbours. */
    return attachment_measurement_is_old(&views->attachment)
               ? UINT64_MAX
               : add_capped(usage->grown, usage->freed);
}

static bool take_one(struct views *views, const struct budget_view *view,
                     const struct budget_charge *charge, bool wary)
{
    if (!view->bounds)
        return false;

    struct usage wanted = view->held->usage;
    uint64_t margin = wary ? uncertainty(views, view) : 0;

    usage_add(&wanted, charge);
    return held_post(views, view->held, &wanted, sub_capped(view_ceiling(views, view), margin));
}

static void refund_one(struct views *views, struct held_device *held,
                       const struct budget_charge *charge)
{
    usage_remove(&held->usage, charge);
    held_update(views, held);
}

static const struct budget_view *take_all(struct views *views, const struct budget_charge *charge,
                                          bool wary)
{
    EACH_VIEW(view, views, &charge->views)
    {
        if (take_one(views, view, charge, wary))
            continue;
        EACH_VIEW(earlier, views, &charge->views)
        if (earlier < view)
            refund_one(views, earlier->held, charge);
        return view;
    }
    return NULL;
}

static void reconcile(struct views *views, const struct view_set *set)
{
    attachment_check_descriptor(&views->attachment);
    views_renew(views);
    EACH_VIEW(view, views, set)
    if (view->bounds)
        row_reap(&views->attachment.row, view->bounds->slot);
    charging_measure(views, false);
}

const struct budget_view *charging_take(struct views *views, const struct budget_charge *charge)
{
    if (!take_all(views, charge, true))
        return NULL;
    reconcile(views, &charge->views);
    return take_all(views, charge, false);
}

void charging_force(struct views *views, const struct budget_charge *charge)
{
    EACH_VIEW(view, views, &charge->views)
    {
        if (view->held) {
            usage_add(&view->held->usage, charge);
            held_update(views, view->held);
        }
    }
}

void charging_refund(struct views *views, const struct budget_charge *charge)
{
    EACH_VIEW(view, views, &charge->views)
    if (view->held)
        refund_one(views, view->held, charge);
}

void charging_set_live(struct views *views, const struct budget_charge *charge, bool live)
{
    EACH_VIEW(view, views, &charge->views)
    if (view->held)
        usage_set_live(&view->held->usage, charge, live);
}

static bool open_one(struct views *views, const struct budget_view *view)
{
    struct usage wanted = view->held->usage;

    wanted.opening++;
    return view->bounds && held_post(views, view->held, &wanted, view_heap(views, view));
}

/* A stranger may have a context, so that the program goes on to be refused memory, with a reason.
 */
static const struct budget_view *open_all(struct views *views, const struct view_set *set)
{
    EACH_VIEW(view, views, set)
    {
        if (!view->held || open_one(views, view))
            continue;
        EACH_VIEW(earlier, views, set)
        {
            if (earlier->held && earlier < view) {
                earlier->held->usage.opening--;
                held_update(views, earlier->held);
            }
        }
        return view;
    }
    return NULL;
}

const struct budget_view *charging_begin_context(struct views *views, const struct view_set *set)
{
    bool lazy = false;

    /* Beside lazy memory, a context's size shows only as the difference of two measurements. */
    EACH_VIEW(view, views, set)
    lazy = lazy || (view->held && view->held->usage.lazy);
    if (!lazy && !open_all(views, set))
        return NULL;
    reconcile(views, set);
    return open_all(views, set);
}

static bool is_over(struct views *views, const struct budget_view *view)
{
    return view_job_total(views, view) > view_heap(views, view);
}

const struct budget_view *charging_end_context(struct views *views, const struct view_set *set)
{
    const struct budget_view *overrun = NULL;
    struct use_reply reply;
    struct raw_reply raw;

    ask_use(views, &reply, &raw);
    EACH_VIEW(view, views, set)
    {
        struct held_device *held = view->held;

        if (!held)
            continue;

        uint64_t before = held->usage.fixed;

        usage_end_context(&held->usage, use_of(&reply, held));
        held_update(views, held);
        if (held->usage.fixed > before && is_over(views, view))
            overrun = view;
    }
    raw_reply_free(&raw);
    return overrun;
}

uint64_t charging_room(struct views *views, const struct budget_view *view)
{
    return sub_capped(view_ceiling(views, view), view_job_total(views, view));
}

bool charging_within_limits(struct views *views)
{
    for (unsigned i = 0; i < views->n_views; i++)
        if (is_over(views, &views->list[i]))
            return false;
    return true;
}
