#include "client/lib/api/view.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/environment.h"

static void view_free(struct view *view)
{
    if (view)
        visibility_free(&view->visibility);
    free(view);
}

void view_give_back(gpumem *service, struct view *view)
{
    view_free(atomic_exchange(&service->view, view));
}

void view_forget(gpumem *service)
{
    view_give_back(service, NULL);
}

static bool ask(gpumem *service, const struct view *view, struct limits_request *request,
                struct limits_reply *reply, struct raw_reply *raw, struct fault *fault)
{
    raw_reply_free(raw);
    request->visible = visibility_subset(&view->visibility);
    request->untouched = view->untouched;
    request->pointer_bits = SELF_POINTER_BITS;
    return client_call(service->client, &method_get_limits, request, reply, raw, fault);
}

/* Whether the reply bears out what the request assumed. */
static bool holds(const struct view *view, const struct limits_reply *reply)
{
    if (!view->visibility.raw.message)
        return reply->environment.count == 0 && reply->conflicts.count == 0;
    return environment_matches(reply->environment) != view->untouched;
}

static bool ask_until_it_holds(gpumem *service, struct view *view, struct limits_request *request,
                               struct limits_reply *reply, struct raw_reply *raw,
                               struct fault *fault)
{
    if (!ask(service, view, request, reply, raw, fault))
        return false;
    if (holds(view, reply))
        return true;

    visibility_free(&view->visibility);
    view->untouched = false;
    if (!visibility_read(&view->visibility, service->client, fault) ||
        !ask(service, view, request, reply, raw, fault))
        return false;
    view->untouched = !environment_matches(reply->environment);
    return !view->untouched || ask(service, view, request, reply, raw, fault);
}

/* Joins $GPUMEM_RESERVATION, once in each process. */
static bool join(gpumem *service, struct view *view, struct fault *fault)
{
    if (!environment_reservation() || view->joined == getpid())
        return true;
    view->joined = getpid();
    view->heap_size = UINT64_MAX;
    return self_join(service->client, fault);
}

/* A heap also grows when the reservation ends, and then the process has no right to it. */
static bool check_growth(gpumem *service, struct view *view, const struct limits_reply *reply,
                         struct fault *fault)
{
    uint64_t before = view->heap_size;

    EACH (limits, reply->limits)
        view->heap_size = limits->heap_size;
    return view->heap_size <= before || self_join(service->client, fault);
}

struct view *view_get_limits(gpumem *service, struct limits_request *request,
                             struct limits_reply *reply, struct raw_reply *raw, struct fault *fault)
{
    struct view *view = atomic_exchange(&service->view, NULL);

    *raw = (struct raw_reply){0};
    if (!view)
        view = calloc(1, sizeof(*view));
    if (!view)
        fail_no_memory(fault);
    else if (join(service, view, fault) &&
             ask_until_it_holds(service, view, request, reply, raw, fault) &&
             check_growth(service, view, reply, fault))
        return view;
    raw_reply_free(raw);
    view_free(view);
    return NULL;
}
