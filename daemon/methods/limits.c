/* What the caller may use: GetLimits, Fit and Explain. */
#include "daemon/devices/explain.h"
#include "daemon/devices/fit.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/meter.h"

/* Who asks, and about what. */
struct limits_query {
    const struct job *job;
    const struct device *only;
    struct caller_setup setup;
    bool waits; /* for a sample, after which the call is made again */
};

static bool begin_query(struct service *service, struct call *call,
                        const struct limits_request *request, struct limits_query *query,
                        struct fault *fault)
{
    if ((request->id && !peer_join(service, call->peer, request->id, true, fault)) ||
        !find_device(service->table, request->device, &query->only, fault) ||
        !caller_setup(service, call, request, &query->setup, fault))
        return false;
    query->job = peer_job(service, call->peer);
    /* Only the pool depends on what others use. */
    query->waits = (!query->job || job_is_pooled(query->job)) &&
                   meter_awaits_recent(service, call, query->only);
    return true;
}

static bool find_limits(struct service *service, struct call *call,
                        const struct limits_query *query, struct limits_reply *reply,
                        struct fault *fault)
{
    const struct limits_request *request = call->request;
    const struct caller_setup *setup = &query->setup;

    *reply = (struct limits_reply){.environment = setup->environment.variables,
                                   .conflicts = setup->environment.conflicts,
                                   .untouched = setup->program.untouched};
    EACH (device, service->table->devices) {
        if (query->only && device != query->only)
            continue;

        struct policy policy = policy_for(device, &call->peer->user);
        struct job_limit limit = job_limit(&service->ledger, query->job, &call->peer->user, device);
        struct limits limits;
        if ((query->only || request->when_idle || limit.state != ACCOUNT_CLOSED) &&
            limits_of_device(device, request->platform, &policy, setup->program,
                             request->when_idle ? UNKNOWN : known(limit.size), &limits))
            *ARENA_APPEND(&call->arena, reply->limits) = limits;
    }
    if (request->platform && reply->limits.count == 0)
        return service->table->complete ? fail_about(fault, FAULT_INVALID_PARAMETER, "platform")
                                        : fail_about(fault, FAULT_NOT_READY, nullptr);
    return true;
}

bool handle_get_limits(struct service *service, struct call *call, struct fault *fault)
{
    struct limits_query query;
    struct limits_reply reply;

    if (!begin_query(service, call, call->request, &query, fault))
        return false;
    if (query.waits)
        return true;
    if (!find_limits(service, call, &query, &reply, fault))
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
    const struct limits_request *request = call->request;
    struct limits_query query;
    struct limits_reply found;

    if (request->size == 0)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "size");
    if (!begin_query(service, call, request, &query, fault))
        return false;
    if (query.waits)
        return true;
    if (!find_limits(service, call, &query, &found, fault))
        return false;

    struct fit_reply reply = {.untouched = found.untouched};
    EACH (limits, found.limits)
        *ARENA_APPEND(&call->arena, reply.fits) = plan(table_find(service->table, limits->device),
                                                       request->platform, limits, request->size);
    call_reply(call, &reply);
    return true;
}

bool handle_explain(struct service *service, struct call *call, struct fault *fault)
{
    const struct device_request *request = call->request;
    const struct user *user = &call->peer->user;
    struct explain_reply reply = {.problems = service->table->problems};
    struct limits_query query;

    if (!begin_query(service, call, &(struct limits_request){.device = request->device}, &query,
                     fault))
        return false;
    if (query.waits)
        return true;
    EACH (device, service->table->devices) {
        if (query.only && device != query.only)
            continue;

        struct job_limit limit = job_limit(&service->ledger, query.job, user, device);
        *ARENA_APPEND(&call->arena, reply.explanations) =
            explain_device(device, user, &query.setup.environment, limit.size,
                           limit_bound_text(limit.bound), &call->arena);
    }
    call_reply(call, &reply);
    return true;
}
