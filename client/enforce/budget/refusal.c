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
static void say(const struct budget_view *view, const char *what, const char *format, ...)
{
    char line[1400];
    va_list arguments;
    int length = snprintf(line, sizeof(line), "refused %s%s%.200s: ", what,
                          view->held ? " on " : "", view->held ? view->held->device->name : "");

    va_start(arguments, format);
    vsnprintf(line + length, sizeof(line) - (size_t)length, format, arguments);
    va_end(arguments);
    /* Not through stderr's FILE, whose lock a thread that waits for the budget may hold. */
    dprintf(STDERR_FILENO, "gpumem: %s\n", text_clean(line));
    spoken = true;
}

static const char *heap_name(const struct views *views, const struct budget_view *view)
{
    const struct limit_slot *slot = view_slot(views, view);
    bool pooled = view_is_pooled(views, view);

    if (view->bounds.heap_size < (pooled ? view->held->pool_heap : slot->limit))
        return "the heap that the driver grants";
    return pooled ? view->held->bound : limit_bound_text(atomic_load(&slot->bound));
}

static void explain(struct views *views, const struct budget_view *view, const char *what)
{
    const struct attachment *attachment = &views->attachment;

    if (!attachment->limits && environment_reservation())
        say(view, what, "cannot join reservation %s: %s", environment_reservation(),
            attachment->trouble.message);
    else if (!attachment->limits)
        say(view, what, "cannot start a job: %s", attachment->trouble.message);
    else if (attachment->limits->ended || attachment->forgotten)
        say(view, what, "reservation %s has ended", attachment->terms->reply.reservation);
    else if (!view->held)
        say(view, what, "gpumemd does not know the device");
    else if (!view->inside)
        say(view, what, "the device is no part of reservation %s",
            attachment->terms->reply.reservation);
    else if (view_is_pooled(views, view) && !view->held->bound[0])
        say(view, what, "a job with no reservation must ask for more, but %s",
            attachment->trouble.message);
    else
        say(view, what, "%s is %s, of which %s is left", heap_name(views, view),
            format_size(view_heap(views, view)).text, format_size(charging_room(views, view)).text);
}

void refusal_no_room(struct views *views, const struct budget_view *view, uint64_t size)
{
    if (!spoken)
        explain(views, view, format_size(size).text);
}

void refusal_of_context(struct views *views, const struct budget_view *view)
{
    if (!spoken)
        explain(views, view, "the driver's own memory for a context");
}

void refusal_too_large(struct views *views, const struct budget_view *view,
                       const struct budget_charge *charge)
{
    if (spoken)
        return;

    uint64_t heap = view_heap(views, view);
    uint64_t most = view_most(views, view, charge->shape);
    uint32_t share = view_slot(views, view)->alloc_share;
    struct short_text what = format_size(charge->size);

    if (most < view_most(views, view, BUDGET_OVERSIZE))
        say(view, what.text, "the driver's largest buffer is %s", format_size(most).text);
    else if (share < SHARE_WHOLE && most == share_of(heap, share))
        say(view, what.text, "the largest buffer is %s, since alloc_percent is %s and %s is %s",
            format_size(most).text, format_percent(share).text, heap_name(views, view),
            format_size(heap).text);
    else
        say(view, what.text, "the largest buffer is %s, since %s is %s", format_size(most).text,
            heap_name(views, view), format_size(heap).text);
}
