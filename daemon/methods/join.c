/* Putting a process into a job, and what enforcement inside it asks: Join, Attach and Extend. */
#include "daemon/devices/listing.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/description.h"
#include "daemon/ledger/growth.h"
#include "daemon/ledger/membership.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/jobs.h"

bool handle_join(struct service *service, struct call *call, struct fault *fault)
{
    const struct join_request *request = call->request;
    struct peer peer = *call->peer;

    if (request->pid.known && !peer_of_ancestor(call->peer, request->pid.value, &peer))
        return fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);

    const struct job *job = peer_join(service, &peer, request->id, false, fault);
    if (job)
        call_reply(call, &(struct reservation_reply){job_describe(job, &call->arena)});
    return job;
}

static struct bounds bounds_of(const struct device *device, const struct driver_view *view,
                               const struct job *job, struct program program)
{
    struct policy policy = policy_for(device, &job->owner);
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
        /* With unified memory, what the driver allocates on the host is the device's memory. */
        .charge_alloc_host_ptr = device->unified_memory ? !family->host_pointers_escape_limits
                                                        : family->host_pointers_take_device_memory,
    };
}

static void list_bounds(struct attach_reply *reply, struct call *call, const struct job *job,
                        struct program program)
{
    const struct limits_request *request = call->request;

    EACH (device, job->ledger->table->devices) {
        int slot = job_slot(job, device->books);
        enum account_state state = account_state(job, account_find(job, device->books));

        if (slot < 0 || (state == ACCOUNT_CLOSED && !request->in_steps))
            continue;
        EACH (view, device->views) {
            struct bounds *bounds = ARENA_APPEND(&call->arena, reply->bounds);

            *bounds = bounds_of(device, view, job, program);
            bounds->slot = (uint64_t)slot;
            bounds->outside = state == ACCOUNT_CLOSED;
        }
    }
    /* What the process holds on a device that is absent now must be posted too. */
    EACH_LINKED (account, request->in_steps ? job->accounts : nullptr, job_next)
        if (!account->books->device && job_slot(job, account->books) >= 0)
            *ARENA_APPEND(&call->arena, reply->bounds) =
                (struct bounds){.device = account->books->id,
                                .platform = "",
                                .slot = (uint64_t)job_slot(job, account->books),
                                .outside = true};
}

static bool device_serves(const struct device *device, enum api api)
{
    EACH (view, device->views)
        if (api_of_platform(view->seen->platform) == api)
            return true;
    return false;
}

/* A program lists its devices once, so it must not be shown half a table that lacks its own. */
static bool devices_are_in(const struct job *job, enum api api, struct fault *fault)
{
    bool all = job->reservations;

    EACH_LINKED (account, job->accounts, job_next)
        if (account->reserved > 0)
            all = all && account->books->device && device_serves(account->books->device, api);
    return all || job->ledger->table->complete || fail_about(fault, FAULT_NOT_READY, nullptr);
}

/* A process of version 0.1.0 neither says when it has posted its charges, nor asks for more. */
static void serve_old_process(struct member *member)
{
    struct job *job = member->job;

    job->has_old_process = true;
    member_drop_carried(member);
    EACH (device, job->ledger->table->devices) {
        struct job_limit limit = job_limit(job->ledger, job, nullptr, device);

        if (limit.state == ACCOUNT_POOLED)
            job_extend(job, device, limit.size);
    }
}

static bool attach(struct service *service, struct call *call, struct job *job, enum api api,
                   struct fault *fault)
{
    const struct limits_request *request = call->request;
    struct process *process = process_find(&service->ledger, call->peer->pid);
    bool had_files = job->files;

    if (!devices_are_in(job, api, fault) || !job_open_files(service, job, fault))
        return false;
    if (!membership_attach(job, process, api, fault)) {
        if (!had_files)
            job_close_files(service, job);
        return false;
    }
    if (!request->in_steps)
        serve_old_process(member_find(job, process));
    ledger_settle(&service->ledger);
    return true;
}

bool handle_attach(struct service *service, struct call *call, struct fault *fault)
{
    const struct limits_request *request = call->request;
    enum api api = api_named(request->api);
    struct caller_setup setup;
    int fds[2];

    if (api == N_APIS)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "api");
    if (!caller_setup(service, call, request, &setup, fault) ||
        (request->id && !peer_join(service, call->peer, request->id, true, fault)))
        return false;

    struct job *job = peer_join(service, call->peer, nullptr, true, fault);
    if (job && !request->in_steps && job_is_pooled(job) &&
        call_awaits_admission(service, call, nullptr))
        return true;
    if (!job || !attach(service, call, job, api, fault) || !job_files_share(job->files, fds, fault))
        return false;

    struct attach_reply reply = {
        .reservation = job->reservations ? job->reservations->id : job->id,
        .epoch = job->files->written.epoch,
        .table = table_describe(service->table, &call->arena),
        .untouched = setup.program.untouched,
        .signature =
            member_signature(member_find(job, process_find(&service->ledger, call->peer->pid))),
    };
    reply.table.problems.count = 0;
    list_bounds(&reply, call, job, setup.program);
    call_reply_with_fds(call, &reply, fds);
    return true;
}

/* The job in whose counters the peer charges; nullptr if it must attach again, or that has ended.
 */
static struct job *attached_job(const struct service *service, const struct peer *peer)
{
    const struct process *process = process_find(&service->ledger, peer->pid);
    const struct member *member = process_attachment(process);

    if (!member || !member->standing.attached ||
        (process->uid != peer->user.uid && !peer_keeps_its_pid(peer)))
        return nullptr;
    job_read_charges(member->job);
    return job_has_ended(member->job) ? nullptr : member->job;
}

bool handle_extend(struct service *service, struct call *call, struct fault *fault)
{
    const struct extend_request *request = call->request;
    const struct device *device;

    if (!find_device(service->table, request->device, &device, fault))
        return false;
    if (call_awaits_admission(service, call, device))
        return true;

    struct job *job = attached_job(service, call->peer);
    if (!job)
        return fail_about(fault, FAULT_NO_SUCH_RESERVATION, nullptr);
    ledger_settle(&service->ledger);

    bool granted = job_extend(job, device, request->size);
    struct job_limit limit = job_limit(&service->ledger, job, nullptr, device);
    ledger_settle(&service->ledger);
    call_reply(call, &(struct extend_reply){granted, limit.size, limit_bound_text(limit.bound)});
    return true;
}
