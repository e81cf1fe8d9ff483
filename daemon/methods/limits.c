/* What the caller may use: GetLimits and Fit. */
#include "daemon/devices/fit.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"

static bool find_limits(const struct service *service, struct call *call,
                        const struct limits_request *request, struct limits_reply *reply,
                        struct fault *fault)
{
    const struct lease *home = caller_home(service, call);
    const struct device *only;
    struct caller_setup setup;

    if (!find_device(service, request->device, &only, fault) ||
        !caller_setup(service, call, request, &setup, fault))
        return false;
    *reply = (struct limits_reply){.environment = setup.environment.variables,
                                   .conflicts = setup.environment.conflicts};
    EACH (device, service->table->devices) {
        if (only && device != only)
            continue;

        struct policy policy = policy_for(device, &call->peer->user);
        struct limits limits;
        bool outside;
        maybe_u64 ration = caller_ration(service, home, device, &outside);
        if (limits_of_device(device, request->platform, &policy, setup.program, ration, &limits) &&
            (only || !outside))
            *ARENA_APPEND(&call->arena, reply->limits) = limits;
    }
    if (request->platform && reply->limits.count == 0)
        return service->table->complete ? fail_about(fault, FAULT_INVALID_PARAMETER, "platform")
                                        : fail_about(fault, FAULT_NOT_READY, NULL);
    return true;
}

bool handle_get_limits(struct service *service, struct call *call, struct fault *fault)
{
    struct limits_reply reply;

    if (!find_limits(service, call, call->request, &reply, fault))
        return false;
    call_reply(call, &reply);
    return true;
}

/* Pieces must suit each driver that the program might use. */
static struct fit plan(const struct device *device, const char *platform,
                       const struct limits *limits, uint64_t size)
{
    uint64_t overhead = 0;
    uint64_t alignment = 1;

    EACH (view, device->views)
        if (!platform || same_text(platform, view->seen->platform)) {
            overhead = max_u64(overhead, limits_overhead(device, view));
            alignment = max_u64(alignment, view->seen->alignment);
        }
    return fit_plan(limits, overhead, alignment, size);
}

bool handle_fit(struct service *service, struct call *call, struct fault *fault)
{
    const struct fit_request *request = call->request;
    struct limits_request asked = {request->device, request->platform, request->visible,
                                   request->untouched, request->pointer_bits};
    struct limits_reply found;
    struct fit_reply reply = {0};

    if (request->size == 0)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "size");
    if (!find_limits(service, call, &asked, &found, fault))
        return false;
    EACH (limits, found.limits)
        *ARENA_APPEND(&call->arena, reply.fits) = plan(table_find(service->table, limits->device),
                                                       request->platform, limits, request->size);
    call_reply(call, &reply);
    return true;
}
