/* The module's interface: one lock around the accounts and the handles. */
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
static struct accounts accounts = {.n_accounts = BUDGET_STRANGER + 1};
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
    accounts_disown(&accounts);
    refunded = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool attach(enum budget_api api)
{
    LOCKED;
    const struct job *job = &accounts.job;

    if (stepped_aside)
        return false;
    job_attach(&accounts.job, api);
    accounts_rebind(&accounts);
    stepped_aside =
        job->n_rows == 0 && job->trouble.kind == FAULT_NO_DAEMON && !environment_reservation();
    if (stepped_aside)
        dprintf(STDERR_FILENO, "gpumem: limits are not enforced: %s\n", job->trouble.message);
    return !stepped_aside;
}

static const struct devices_reply *devices(void)
{
    LOCKED;

    accounts_renew(&accounts);
    return job_devices(&accounts.job);
}

static unsigned find_account(const char *device, const char *platform)
{
    LOCKED;

    accounts_renew(&accounts);
    return accounts_find(&accounts, device, platform);
}

static bool get_limits(unsigned account, struct budget_limits *limits)
{
    LOCKED;

    accounts_renew(&accounts);
    return account_limits(&accounts, &accounts.list[account], limits);
}

static uint64_t room(unsigned account)
{
    LOCKED;

    accounts_renew(&accounts);
    charging_measure(&accounts, false);
    return charging_room(&accounts, &accounts.list[account]);
}

/* Tries again as the refunds that are due come in. Returns what charging_take() last did. */
static const struct account *take_when_refunded(const struct budget_charge *charge,
                                                const struct account *full)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += REFUND_PATIENCE_S;
    while (full && handles.n_due > 0) {
        if (pthread_cond_clockwait(&refunded, &lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT)
            handles_give_up_waiting(&handles);
        full = charging_take(&accounts, charge);
    }
    return full;
}

static enum budget_verdict take(const struct budget_charge *charge)
{
    LOCKED;

    accounts_renew(&accounts);

    const struct account *refuser = charging_too_large(&accounts, charge);

    if (refuser) {
        if (!charge->quiet)
            refusal_too_large(&accounts, refuser, charge);
        return BUDGET_TOO_LARGE;
    }
    refuser = charging_take(&accounts, charge);
    if (refuser)
        refuser = take_when_refunded(charge, refuser);
    if (!refuser)
        return BUDGET_GRANTED;
    if (!charge->quiet)
        refusal_no_room(&accounts, refuser, charge->size);
    return BUDGET_NO_ROOM;
}

static void force(const struct budget_charge *charge)
{
    LOCKED;

    accounts_renew(&accounts);
    charging_force(&accounts, charge);
}

static void give_back(const struct budget_charge *charge)
{
    charging_refund(&accounts, charge);
    pthread_cond_broadcast(&refunded);
}

static void refund(const struct budget_charge *charge)
{
    LOCKED;

    give_back(charge);
}

static void give_back_live(const struct budget_charge *charge)
{
    charging_set_live(&accounts, charge, false);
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
    charging_set_live(&accounts, charge, true);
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
    charging_set_live(&accounts, charge, false);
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
    charging_context_ended(&accounts);
}

static bool begin_context(const struct budget_accounts *set)
{
    LOCKED;

    accounts_renew(&accounts);

    const struct account *refuser = charging_begin_context(&accounts, set);

    if (refuser)
        refusal_of_context(&accounts, refuser);
    return !refuser;
}

static bool end_context(const struct budget_accounts *set)
{
    LOCKED;
    const struct account *overrun = charging_end_context(&accounts, set);

    if (overrun)
        refusal_of_context(&accounts, overrun);
    return !overrun;
}

static bool measure(void)
{
    LOCKED;

    accounts_renew(&accounts);
    charging_measure(&accounts, true);
    return charging_within_limits(&accounts);
}

__attribute__((visibility("default"))) const struct budget gpumem_budget = {
    .attach = attach,
    .devices = devices,
    .account = find_account,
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
