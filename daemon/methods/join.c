/* Putting a process inside a reservation: Join, and Attach for enforcement. */
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/jobs.h"

/* No client's token can be this, since theirs are printable. */
static const char shared_elastic_token[] = "\telastic";

static bool has_a_cap(const struct service *service, const struct user *user)
{
    EACH (device, service->table->devices)
        if (policy_for(device, user).cap.known)
            return true;
    /* The capped card may be one that a slow driver has yet to show. */
    return !service->table->complete && rulebook_about(&service->table->rulebook, user).count > 0;
}

/* A capped user's unreserved jobs share one budget, or each would get the whole cap. */
static struct lease *find_elastic(struct service *service, const struct call *call,
                                  struct fault *fault)
{
    const struct user *user = &call->peer->user;
    const char *token = has_a_cap(service, user) ? shared_elastic_token : NULL;
    struct lease *lease = ledger_find_own(&service->ledger, user->uid, NULL, token);

    return lease ? lease
                 : lease_open(service,
                              (struct lease_terms){.token = token, .owner = *user, .elastic = true},
                              fault);
}

static bool enter(struct service *service, const struct call *call, struct lease *lease,
                  bool joined, struct fault *fault)
{
    const struct holder *holder = holders_find(&service->ledger, call->peer->pid);
    const struct lease *old_home = holder ? holder_home(holder) : NULL;
    struct hold *added;

    if (!caller_hold_and_store(service, call, lease, joined, &added, fault)) {
        ledger_end_if_abandoned(&service->ledger, lease);
        return false;
    }
    if (added) {
        job_outdate(old_home);
        service_changed(service);
    }
    return true;
}

static bool is_within(const struct lease *inner, const char *id)
{
    return inner && (same_text(inner->id, id) || is_within(inner->parent, id));
}

/* Returns the reservation that the caller is now inside. */
static struct lease *join(struct service *service, const struct call *call, const char *id,
                          struct fault *fault)
{
    struct lease *home = caller_home(service, call);
    struct lease *lease;

    /* A descendant may have changed its user, and is inside all the same. */
    if (id)
        lease = is_within(home, id) ? ledger_find(&service->ledger, id)
                                    : caller_find_lease(service, call, id, fault);
    else
        lease = home ? home : find_elastic(service, call, fault);
    if (!lease)
        return NULL;

    /* Living on what an ancestor made for itself does not turn that into a job. */
    bool joined = id || lease->elastic || lease->n_joined > 0;
    if (!joined && lease->parent && !enter(service, call, lease->parent, true, fault))
        return NULL;
    return enter(service, call, lease, joined, fault) ? lease : NULL;
}

bool handle_join(struct service *service, struct call *call, struct fault *fault)
{
    const struct join_request *request = call->request;
    struct peer ancestor;

    if (request->pid.known && !peer_of_ancestor(call->peer, request->pid.value, &ancestor))
        return fail_about(fault, FAULT_PERMISSION_DENIED, NULL);

    const struct call joiner = {.peer = request->pid.known ? &ancestor : call->peer};
    const struct lease *lease = join(service, &joiner, request->id, fault);
    if (lease)
        reply_with_lease(service, call, lease);
    return lease;
}

static struct bounds bounds_of(const struct device *device, const struct driver_view *view,
                               const struct lease *home, struct program program)
{
    struct policy policy = policy_for(device, &home->owner);
    struct effective driver = limits_of_driver(device, view, &policy, program);
    const struct driver_family *family = view->family;

    return (struct bounds){
        .device = device->id,
        .platform = view->seen->platform,
        .heap_size = driver.heap.size,
        .max_alloc_size = driver.max_alloc.size,
        .max_svm_alloc_size = driver.max_svm_alloc,
        .overhead = driver.overhead,
        .measured = device_is_sampled(device),
        .charge_use_host_ptr = family->host_pointers_take_device_memory && !device->unified_memory,
        /* Where the device's memory is the host's, what the driver allocates there is that memory.
         */
        .charge_alloc_host_ptr = device->unified_memory ? !family->host_pointers_escape_limits
                                                        : family->host_pointers_take_device_memory,
    };
}

static struct attach_reply describe_job(const struct service *service, struct call *call,
                                        const struct lease *home, struct program program)
{
    struct attach_reply reply = {.reservation = home->id, .epoch = home->job->files.written.epoch};

    EACH (device, service->table->devices) {
        int slot = job_files_slot(&home->job->files, device->id, false);
        bool outside;

        caller_ration(service, home, device, &outside);
        if (slot < 0 || outside)
            continue;
        EACH (view, device->views) {
            struct bounds *bounds = ARENA_APPEND(&call->arena, reply.bounds);

            *bounds = bounds_of(device, view, home, program);
            bounds->slot = (uint64_t)slot;
        }
    }
    return reply;
}

static bool mark_enforced(struct service *service, struct lease *lease, size_t api,
                          struct fault *fault)
{
    bool had_files = lease->job;

    if (lease->enforced[api])
        return true;
    if (!job_open(service, lease, fault))
        return false;
    lease->enforced[api] = true;
    if (ledger_store_put(&service->stored, lease, fault)) {
        service_changed(service);
        return true;
    }
    lease->enforced[api] = false;
    if (!had_files)
        job_end(service, lease);
    return false;
}

/* A process whose variable names an outer reservation stays in the inner one that it is in. */
static struct lease *join_for_enforcement(struct service *service, const struct call *call,
                                          const char *id, struct fault *fault)
{
    if (id && !is_within(caller_home(service, call), id) && !join(service, call, id, fault))
        return NULL;
    return join(service, call, NULL, fault);
}

static bool device_serves(const struct device *device, size_t api)
{
    EACH (view, device->views)
        if (view_is_cuda(view) == (api == API_CUDA))
            return true;
    return false;
}

/* A program lists its devices once, so it must not be shown half a table that lacks its own. */
static bool devices_are_in(const struct service *service, const struct lease *home, size_t api,
                           struct fault *fault)
{
    bool all = !home->elastic;

    for (const struct grant *share = home->shares; share; share = share->next)
        all = all && share->account->device && device_serves(share->account->device, api);
    return all || service->table->complete || fail_about(fault, FAULT_NOT_READY, NULL);
}

bool handle_attach(struct service *service, struct call *call, struct fault *fault)
{
    const struct attach_request *request = call->request;
    struct limits_request asked = {.visible = request->visible,
                                   .untouched = request->untouched,
                                   .pointer_bits = request->pointer_bits};
    size_t api = 0;
    struct caller_setup setup;
    int fds[2];

    while (api < N_APIS && !same_text(api_names[api], request->api))
        api++;
    if (api == N_APIS)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "api");
    if (!caller_setup(service, call, &asked, &setup, fault))
        return false;

    struct lease *home = join_for_enforcement(service, call, request->id, fault);
    if (!home || !devices_are_in(service, home, api, fault) ||
        !mark_enforced(service, home, api, fault) ||
        !job_files_share(&home->job->files, fds, fault))
        return false;

    struct attach_reply reply = describe_job(service, call, home, setup.program);
    call_reply_with_fds(call, &reply, fds);
    return true;
}
