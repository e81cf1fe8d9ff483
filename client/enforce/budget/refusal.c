#include "client/enforce/budget/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "client/enforce/budget/charging.h"
#include "client/lib/environment.h"
#include "proto/text.h"
#include "proto/units.h"

static bool spoken;

PRINTF_LIKE(3, 4)
static void say(const struct account *account, const char *what, const char *format, ...)
{
    char line[1400];
    va_list arguments;
    int length =
        snprintf(line, sizeof(line), "refused %s%s%.200s: ", what, account->card ? " on " : "",
                 account->card ? account->card->device->name : "");

    va_start(arguments, format);
    vsnprintf(line + length, sizeof(line) - (size_t)length, format, arguments);
    va_end(arguments);
    /* Not through stderr's FILE, whose lock a thread that waits for the budget may hold. */
    dprintf(STDERR_FILENO, "gpumem: %s\n", text_clean(line));
    spoken = true;
}

static const char *heap_name(const struct accounts *accounts, const struct account *account)
{
    const struct limit_slot *slot = account_slot(accounts, account);

    if (account->bounds->heap_size < slot->heap_size)
        return "the heap that the driver grants";
    switch (atomic_load(&slot->bound)) {
    case LIMIT_RESERVATION:
        return "the job's reservation";
    case LIMIT_UNRESERVED:
        return "the memory that others have not reserved";
    case LIMIT_USER_CAP:
        return "what is left of the user's cap";
    default:
        return "the policy's heap_size";
    }
}

static void explain(struct accounts *accounts, const struct account *account, const char *what)
{
    const struct job *job = &accounts->job;

    if (!job->limits && environment_reservation())
        say(account, what, "cannot join reservation %s: %s", environment_reservation(),
            job->trouble.message);
    else if (!job->limits)
        say(account, what, "cannot start a job: %s", job->trouble.message);
    else if (job->limits->ended)
        say(account, what, "reservation %s has ended", job->terms.reservation);
    else if (!account->card)
        say(account, what, "gpumemd does not know the device");
    else if (!account->bounds)
        say(account, what, "the device is no part of reservation %s", job->terms.reservation);
    else if (account_slot(accounts, account)->bound == LIMIT_ADMINS_ONLY)
        say(account, what, "this site gives device memory only through reservations");
    else
        say(account, what, "%s is %s, of which %s is left", heap_name(accounts, account),
            format_size(account_heap(accounts, account)).text,
            format_size(charging_room(accounts, account)).text);
}

void refusal_no_room(struct accounts *accounts, const struct account *account, uint64_t size)
{
    if (!spoken)
        explain(accounts, account, format_size(size).text);
}

void refusal_of_context(struct accounts *accounts, const struct account *account)
{
    if (!spoken)
        explain(accounts, account, "the driver's own memory for a context");
}

void refusal_too_large(struct accounts *accounts, const struct account *account,
                       const struct budget_charge *charge)
{
    if (spoken)
        return;

    uint64_t heap = account_heap(accounts, account);
    uint64_t most = account_most(accounts, account, charge->shape);
    uint32_t share = account_slot(accounts, account)->alloc_share;
    struct short_text what = format_size(charge->size);

    if (most < account_most(accounts, account, BUDGET_OVERSIZE))
        say(account, what.text, "the driver's largest buffer is %s", format_size(most).text);
    else if (share < SHARE_WHOLE && most == share_of(heap, share))
        say(account, what.text, "the largest buffer is %s, since alloc_percent is %s and %s is %s",
            format_size(most).text, format_percent(share).text, heap_name(accounts, account),
            format_size(heap).text);
    else
        say(account, what.text, "the largest buffer is %s, since %s is %s", format_size(most).text,
            heap_name(accounts, account), format_size(heap).text);
}
