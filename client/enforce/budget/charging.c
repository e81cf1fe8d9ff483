#include "client/enforce/budget/charging.h"

/* The job's other processes may use up what the daemon has just granted. */
#define TRIES_PER_VIEW 8

/* A measurement, and where each device's usage stood as it began. */
struct use_reading {
    struct use_reply reply;
    struct raw_reply raw;
    unsigned n_devices;
    struct usage_mark before[BUDGET_VIEWS];
};

static void begin_reading(struct views *views, struct use_reading *reading)
{
    bool any_measured = false;

    reading->reply = (struct use_reply){};
    reading->raw = (struct raw_reply){};
    reading->n_devices = views->n_devices;
    for (unsigned i = 0; i < views->n_devices; i++) {
        reading->before[i] = usage_mark(&views->devices[i].usage);
        any_measured |= views->devices[i].measured;
    }
    if (any_measured)
        attachment_measure(&views->attachment, &reading->reply, &reading->raw);
}

static maybe_u64 use_of(const struct use_reading *reading, const struct held_device *held)
{
    EACH (use, reading->reply.use)
        if (held->measured && same_text(use->device, held->device->id))
            return use->used;
    return UNKNOWN;
}

static void measure_devices(struct views *views, bool after_load, bool context_ended)
{
    struct use_reading reading;

    begin_reading(views, &reading);
    for (unsigned i = 0; i < reading.n_devices; i++) {
        struct held_device *held = &views->devices[i];
        maybe_u64 used = use_of(&reading, held);

        /* NVML stops listing a process when its last context ends. */
        if (context_ended && held->usage.measured.known && !used.known)
            used = known(0);
        usage_measure(&held->usage, reading.before[i], used, after_load);
        held_update(views, held);
    }
    raw_reply_free(&reading.raw);
}

void charging_measure(struct views *views, bool after_load)
{
    measure_devices(views, after_load, false);
}

void charging_context_ended(struct views *views)
{
    measure_devices(views, false, true);
}

static const struct budget_view *too_large(struct views *views, const struct budget_charge *charge)
{
    const struct budget_view *exceeded = nullptr;

    if (charge->shape == BUDGET_BULK)
        return nullptr;
    EACH_VIEW (view, views, &charge->views) {
        uint64_t most = view_most(views, view, charge->shape);

        /* Where the job may have nothing at all, size is not the reason. */
        if (most > 0 && charge->size > most)
            exceeded = view;
        else if (charge->shape != BUDGET_SVM)
            return nullptr;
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

    if (!view->grows_at_launch)
        return view->held->measured ? usage->grown : 0;
    /* Small blocks keep whole pages from being freed with their neighbours. */
    return attachment_measurement_is_old(&views->attachment)
               ? UINT64_MAX
               : add_capped(usage->grown, usage->freed);
}

/* A charge, or with nullptr a context. */
static struct usage usage_with(const struct budget_view *view, const struct budget_charge *charge)
{
    struct usage wanted = view->held->usage;

    if (charge)
        usage_add(&wanted, charge);
    else
        wanted.opening++;
    return wanted;
}

static bool take_one(struct views *views, const struct budget_view *view,
                     const struct budget_charge *charge, bool wary)
{
    /* A stranger may have a context, so that it goes on to be refused memory, with a reason. */
    if (!view->held)
        return !charge;

    struct usage wanted = usage_with(view, charge);
    uint64_t spare = charge ? view_headroom(views, view) : 0;

    return view_post(views, view, &wanted, add_capped(spare, wary ? uncertainty(views, view) : 0));
}

static void refund_one(struct views *views, struct held_device *held,
                       const struct budget_charge *charge)
{
    if (!held)
        return;
    if (charge)
        usage_remove(&held->usage, charge);
    else
        held->usage.opening--;
    held_update(views, held);
}

static const struct budget_view *take_all(struct views *views, const struct view_set *set,
                                          const struct budget_charge *charge, bool wary)
{
    EACH_VIEW (view, views, set) {
        if (take_one(views, view, charge, wary))
            continue;
        EACH_VIEW (earlier, views, set)
            if (earlier < view)
                refund_one(views, earlier->held, charge);
        return view;
    }
    return nullptr;
}

static void reconcile(struct views *views, const struct view_set *set)
{
    attachment_renew(&views->attachment, true);
    EACH_VIEW (view, views, set)
        view_job_total(views, view);
    charging_measure(views, false);
}

static bool ask_for_room(struct views *views, const struct budget_view *view,
                         const struct budget_charge *charge)
{
    if (!view->inside)
        return false;

    struct usage wanted = usage_with(view, charge);
    uint64_t more = sub_capped(usage_total(&wanted), view->held->posted);

    return view_extend(views, view,
                       min_u64(add_capped(view_job_total(views, view), more), WIRE_INT_MAX));
}

static enum budget_verdict try_once(struct views *views, const struct view_set *set,
                                    const struct budget_charge *charge,
                                    const struct budget_view **refuser)
{
    *refuser = charge ? too_large(views, charge) : nullptr;
    if (*refuser)
        return BUDGET_TOO_LARGE;
    *refuser = take_all(views, set, charge, false);
    return *refuser ? BUDGET_NO_ROOM : BUDGET_GRANTED;
}

static enum budget_verdict take_slowly(struct views *views, const struct view_set *set,
                                       const struct budget_charge *charge,
                                       const struct budget_view **refuser)
{
    reconcile(views, set);

    enum budget_verdict verdict = try_once(views, set, charge, refuser);
    for (unsigned tries = 0; *refuser && tries < TRIES_PER_VIEW * views->n_views; tries++) {
        const struct budget_view *asked = *refuser;
        uint64_t n_rows = views->attachment.n_rows;
        bool granted = ask_for_room(views, asked, charge);

        /* Whatever the answer, it brought new figures, or showed that the job has changed. */
        attachment_renew(&views->attachment, true);
        verdict = try_once(views, set, charge, refuser);
        if (*refuser == asked && views->attachment.n_rows == n_rows &&
            (!granted || verdict == BUDGET_TOO_LARGE ||
             view_heap(views, asked) != asked->held->pool_heap || !view_is_pooled(views, asked)))
            break;
    }
    return verdict;
}

enum budget_verdict charging_take(struct views *views, const struct budget_charge *charge,
                                  const struct budget_view **refuser)
{
    if (!too_large(views, charge) && !take_all(views, &charge->views, charge, true))
        return BUDGET_GRANTED;
    return take_slowly(views, &charge->views, charge, refuser);
}

/* Memory that the driver has taken already may still fit, if the job's limit can rise. */
static bool is_over(struct views *views, const struct budget_view *view)
{
    uint64_t total = view_job_total(views, view);

    if (view->inside && total > view_slot(views, view)->limit)
        return !view_extend(views, view, min_u64(total, WIRE_INT_MAX));
    return !view_is_pooled(views, view) && total > view_heap(views, view);
}

void charging_force(struct views *views, const struct budget_charge *charge)
{
    EACH_VIEW (view, views, &charge->views) {
        if (view->held) {
            usage_add(&view->held->usage, charge);
            held_update(views, view->held);
        }
    }
}

void charging_refund(struct views *views, const struct budget_charge *charge)
{
    EACH_VIEW (view, views, &charge->views)
        refund_one(views, view->held, charge);
}

void charging_set_live(struct views *views, const struct budget_charge *charge, bool live)
{
    EACH_VIEW (view, views, &charge->views)
        if (view->held)
            usage_set_live(&view->held->usage, charge, live);
}

const struct budget_view *charging_begin_context(struct views *views, const struct view_set *set)
{
    const struct budget_view *refuser = nullptr;
    bool lazy = false;

    /* Beside lazy memory, a context's size shows only as the difference of two measurements. */
    EACH_VIEW (view, views, set)
        lazy = lazy || (view->held && view->held->usage.lazy);
    if (lazy || take_all(views, set, nullptr, false))
        take_slowly(views, set, nullptr, &refuser);
    return refuser;
}

const struct budget_view *charging_end_context(struct views *views, const struct view_set *set)
{
    const struct budget_view *overrun = nullptr;
    struct view_set grown = {};
    struct use_reading reading;

    begin_reading(views, &reading);
    EACH_VIEW (view, views, set) {
        struct held_device *held = view->held;

        if (!held)
            continue;

        uint64_t before = held->usage.fixed;
        usage_end_context(&held->usage, reading.before[held - views->devices],
                          use_of(&reading, held));
        held_update(views, held);
        if (held->usage.fixed > before)
            budget_include(&grown, (unsigned)(view - views->list));
    }
    raw_reply_free(&reading.raw);
    EACH_VIEW (view, views, &grown)
        overrun = is_over(views, view) ? view : overrun;
    return overrun;
}

uint64_t charging_room(struct views *views, const struct budget_view *view)
{
    return sub_capped(view_heap(views, view) - view_headroom(views, view),
                      view_job_total(views, view));
}

bool charging_within_limits(struct views *views)
{
    bool within = true;

    for (unsigned i = 0; i < views->n_views; i++)
        within &= !is_over(views, &views->list[i]);
    return within;
}
