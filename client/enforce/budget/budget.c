/* The module's interface: one lock around the views and the handles. */
#include "client/enforce/budget/budget.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "client/enforce/budget/charging.h"
#include "client/enforce/budget/handles.h"
#include "client/enforce/budget/refusal.h"
#include "client/lib/environment.h"

/* How long a refusal waits for a driver to report that released memory is gone. */
#define REFUND_PATIENCE_S 1

/* Adaptive: it is held so briefly that spinning beats a system call. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t refunded = PTHREAD_COND_INITIALIZER;
static struct views views = {.n_views = BUDGET_STRANGER + 1};
static struct handles handles;
static bool stepped_aside;

static int enter(void)
{
    pthread_mutex_lock(&lock);
    return errno;
}

static void leave(const int *saved_errno)
{
    pthread_mutex_unlock(&lock);
    errno = *saved_errno;
}

/* Holds the lock, and keeps errno, until the function returns. */
#define LOCKED __attribute__((cleanup(leave), unused)) const int saved_errno = enter()

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    /* Freeing the parent's handles would copy every page that they lie in. */
    static struct handle *inherited __attribute__((used, unused));

    inherited = handles.table;
    handles = (struct handles){0};
    views_disown(&views);
    refunded = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool attach(enum api api)
{
    LOCKED;
    const struct attachment *attachment = &views.attachment;

    if (stepped_aside)
        return false;
    attachment_attach(&views.attachment, api);
    views_rebind(&views);
    stepped_aside = attachment->n_rows == 0 && attachment->trouble.kind == FAULT_NO_DAEMON &&
                    !environment_reservation();
    if (stepped_aside)
        dprintf(STDERR_FILENO, "gpumem: limits are not enforced: %s\n",
                attachment->trouble.message);
    return !stepped_aside;
}

static const struct devices_reply *devices(void)
{
    LOCKED;

    views_renew(&views);
    return attachment_devices(&views.attachment);
}

static unsigned find_view(const char *device, const char *platform)
{
    LOCKED;

    views_renew(&views);
    return views_find(&views, device, platform);
}

static bool get_limits(unsigned view, struct budget_limits *limits)
{
    LOCKED;

    views_renew(&views);
    return view_limits(&views, &views.list[view], limits);
}

static uint64_t room(unsigned view)
{
    LOCKED;

    views_renew(&views);
    charging_measure(&views, false);
    return charging_room(&views, &views.list[view]);
}

/* Tries again as the refunds that are due come in. Returns what charging_take() last did. */
static const struct budget_view *take_when_refunded(const struct budget_charge *charge,
                                                    const struct budget_view *full)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += REFUND_PATIENCE_S;
    while (full && handles.n_due > 0) {
        if (pthread_cond_clockwait(&refunded, &lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT)
            handles_give_up_waiting(&handles);
        full = charging_take(&views, charge);
    }
    return full;
}

static enum budget_verdict take(const struct budget_charge *charge)
{
    LOCKED;

    views_renew(&views);

    const struct budget_view *refuser = charging_too_large(&views, charge);

    if (refuser) {
        if (!charge->quiet)
            refusal_too_large(&views, refuser, charge);
        return BUDGET_TOO_LARGE;
    }
    refuser = charging_take(&views, charge);
    if (refuser)
        refuser = take_when_refunded(charge, refuser);
    if (!refuser)
        return BUDGET_GRANTED;
    if (!charge->quiet)
        refusal_no_room(&views, refuser, charge->size);
    return BUDGET_NO_ROOM;
}

static void force(const struct budget_charge *charge)
{
    LOCKED;

    views_renew(&views);
    charging_force(&views, charge);
}

static void give_back(const struct budget_charge *charge)
{
    charging_refund(&views, charge);
    pthread_cond_broadcast(&refunded);
}

static void refund(const struct budget_charge *charge)
{
    LOCKED;

    give_back(charge);
}

static void give_back_live(const struct budget_charge *charge)
{
    charging_set_live(&views, charge, false);
    give_back(charge);
}

static void give_back_handle(unsigned kind, uint64_t handle)
{
    struct budget_charge charge;

    if (handles_remove(&handles, kind, handle, &charge))
        give_back_live(&charge);
}

static void remember(unsigned kind, uint64_t handle, const struct budget_charge *charge)
{
    LOCKED;

    give_back_handle(kind, handle);
    handles_add(&handles, kind, handle, charge);
    charging_set_live(&views, charge, true);
}

static bool recall(unsigned kind, uint64_t handle, struct budget_charge *charge)
{
    LOCKED;

    return handles_find(&handles, kind, handle, charge);
}

static bool forget(unsigned kind, uint64_t handle, struct budget_charge *charge)
{
    LOCKED;

    if (!handles_remove(&handles, kind, handle, charge))
        return false;
    charging_set_live(&views, charge, false);
    return true;
}

static void retain(unsigned kind, uint64_t handle)
{
    LOCKED;

    handles_retain(&handles, kind, handle);
}

static bool release(unsigned kind, uint64_t handle)
{
    LOCKED;

    return handles_release(&handles, kind, handle);
}

static void settle(unsigned kind, uint64_t handle)
{
    LOCKED;

    give_back_handle(kind, handle);
}

static void refund_owned(uintptr_t owner)
{
    LOCKED;

    handles_remove_owned(&handles, owner, give_back_live);
    charging_context_ended(&views);
}

static bool begin_context(const struct view_set *set)
{
    LOCKED;

    views_renew(&views);

    const struct budget_view *refuser = charging_begin_context(&views, set);

    if (refuser)
        refusal_of_context(&views, refuser);
    return !refuser;
}

static bool end_context(const struct view_set *set)
{
    LOCKED;
    const struct budget_view *overrun = charging_end_context(&views, set);

    if (overrun)
        refusal_of_context(&views, overrun);
    return !overrun;
}

static bool measure(void)
{
    LOCKED;

    views_renew(&views);
    charging_measure(&views, true);
    return charging_within_limits(&views);
}

__attribute__((visibility("default"))) const struct budget gpumem_budget = {
    .attach = attach,
    .devices = devices,
    .view = find_view,
    .limits = get_limits,
    .room = room,
    .charge = take,
    .force = force,
    .refund = refund,
    .remember = remember,
    .recall = recall,
    .forget = forget,
    .retain = retain,
    .release = release,
    .settle = settle,
    .refund_owned = refund_owned,
    .begin_context = begin_context,
    .end_context = end_context,
    .measure = measure,
};
