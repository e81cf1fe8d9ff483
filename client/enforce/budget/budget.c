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
#include "client/enforce/budget/touched.h"
#include "client/lib/environment.h"
#include "client/lib/loader.h"

/* How long a refusal waits for a driver to report that released memory is gone. */
#define REFUND_PATIENCE_S 1

static pthread_cond_t refunded = PTHREAD_COND_INITIALIZER;
static void follow_terms(void);
static struct views views = {.attachment.on_terms = follow_terms, .n_views = BUDGET_STRANGER + 1};
static struct handles handles;
static bool stepped_aside;

/* Another thread may fork between the charge for an object and remember(). */
static uint64_t n_forks;
static thread_local uint64_t n_forks_at_charge;

static void follow_terms(void)
{
    views_rebind(&views);
}

static void post_touched(void)
{
    row_post_touched(&views.attachment.row, handles.touched);
}

static int enter(void)
{
    pthread_mutex_lock(&budget_lock);
    return errno;
}

static void leave(const int *saved_errno)
{
    post_touched();
    pthread_mutex_unlock(&budget_lock);
    errno = *saved_errno;
}

/* Holds the lock, and keeps errno, until the function returns. */
#define LOCKED __attribute__((cleanup(leave), unused)) const int saved_errno = enter()

static void before_fork(void)
{
    pthread_mutex_lock(&budget_lock);
    n_forks++;
    touched_before_fork(&handles);
    post_touched();
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&budget_lock);
}

static void after_fork_in_child(void)
{
    /* Freeing the parent's handles would copy every page that they lie in. */
    static struct handle *inherited __attribute__((used, unused));

    inherited = handles.table;
    handles = (struct handles){};
    touched_start_child();
    views_disown(&views);
    refunded = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&budget_lock);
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
    attachment_add_api(&views.attachment, api);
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

    attachment_renew(&views.attachment, false);
    return views.attachment.limits ? views.attachment.terms->table : nullptr;
}

static unsigned find_view(const char *device, const char *platform)
{
    LOCKED;

    attachment_renew(&views.attachment, false);
    return views_find(&views, device, platform);
}

static bool get_limits(unsigned view, struct budget_limits *limits)
{
    LOCKED;

    attachment_renew(&views.attachment, false);
    /* The pool's figure is not among the job's terms, so it must be asked for once. */
    if (view_is_pooled(&views, &views.list[view]) && !views.list[view].held->bound[0])
        view_extend(&views, &views.list[view], 0);
    return view_limits(&views, &views.list[view], limits);
}

__attribute__((visibility("default"))) void gpumem_budget_refresh(unsigned view)
{
    LOCKED;

    attachment_renew(&views.attachment, false);
    touched_count_if_due(&handles);
    post_touched();
    view_extend(&views, &views.list[view], 0);
}

__attribute__((visibility("default"))) void gpumem_budget_count_touched(void)
{
    LOCKED;

    touched_count_if_due(&handles);
}

static uint64_t room(unsigned view)
{
    LOCKED;

    attachment_renew(&views.attachment, false);
    charging_measure(&views, false);
    view_extend(&views, &views.list[view], 0);
    return charging_room(&views, &views.list[view]);
}

/* Tries again as the refunds that are due come in. */
static enum budget_verdict take_when_refunded(const struct budget_charge *charge,
                                              const struct budget_view **refuser)
{
    enum budget_verdict verdict = BUDGET_NO_ROOM;
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += REFUND_PATIENCE_S;
    while (verdict == BUDGET_NO_ROOM && handles.n_due > 0) {
        if (pthread_cond_clockwait(&refunded, &budget_lock, CLOCK_MONOTONIC, &deadline) ==
            ETIMEDOUT)
            handles_give_up_waiting(&handles);
        verdict = charging_take(&views, charge, refuser);
    }
    return verdict;
}

static enum budget_verdict take(const struct budget_charge *charge)
{
    LOCKED;
    const struct budget_view *refuser;

    if (charge->on_cpu)
        n_forks_at_charge = n_forks;
    attachment_renew(&views.attachment, false);

    enum budget_verdict verdict = charging_take(&views, charge, &refuser);
    /* Until the daemon knows that a buffer is touched, it counts twice against the host. */
    if (verdict != BUDGET_GRANTED && touched_count(&handles)) {
        post_touched();
        verdict = charging_take(&views, charge, &refuser);
    }
    if (verdict == BUDGET_NO_ROOM)
        verdict = take_when_refunded(charge, &refuser);
    if (verdict == BUDGET_TOO_LARGE && !charge->quiet)
        refusal_too_large(&views, refuser, charge);
    if (verdict == BUDGET_NO_ROOM && !charge->quiet)
        refusal_no_room(&views, refuser, charge->size);
    return verdict;
}

static void force(const struct budget_charge *charge)
{
    LOCKED;

    attachment_renew(&views.attachment, false);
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
    handles_add(&handles, kind, handle, charge, charge->on_cpu && n_forks != n_forks_at_charge);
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

    attachment_renew(&views.attachment, false);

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

    attachment_renew(&views.attachment, false);
    charging_measure(&views, true);
    return charging_within_limits(&views);
}

__attribute__((visibility("default"))) void gpumem_budget_follow_job(void)
{
    LOCKED;

    if (views.attachment.limits)
        attachment_renew(&views.attachment, true);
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
