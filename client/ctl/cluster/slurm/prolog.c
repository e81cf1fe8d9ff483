/*
 * The hooks that slurmd runs as root before and after a job. Slurm drains the node if either
 * fails, so neither does: the task prolog fails the job instead.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "client/ctl/cluster/slurm/allocation.h"
#include "client/ctl/cluster/slurm/gres.h"
#include "client/ctl/cluster/slurm/handover.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "client/ctl/output.h"

#define DEFAULT_WAIT_MS 10000

/* A whole GPU with less than this available is as good as taken. */
#define WHOLE_GPU_LEAST (256 * MIB)

struct slurm_job {
    struct invocation *invocation;
    uint64_t id;
    uint64_t uid;
    const char
        *handle;      /* what names this job alone to scontrol; nullptr if that cannot be learnt */
    const char *name; /* of its reservation */
    struct handover handover;
    struct fault fault;
};

static struct slurm_job current_job(struct invocation *invocation)
{
    uint64_t id = slurm_number(invocation, "SLURM_JOB_ID");

    return (struct slurm_job){.invocation = invocation,
                              .id = id,
                              .uid = slurm_number(invocation, "SLURM_JOB_UID"),
                              .handle = keep(invocation, "%" PRIu64, id),
                              .name = keep(invocation, JOB_PREFIX "%" PRIu64, id)};
}

static const char *job_gpus(void)
{
    const char *gpus = getenv("SLURM_JOB_GPUS");

    return gpus && *gpus ? gpus : nullptr;
}

static bool release(struct slurm_job *job)
{
    struct release_request request = {.name = job->name, .uid = known(job->uid)};
    struct raw_reply raw;
    bool released =
        client_call(job->invocation->client, &method_release, &request, nullptr, &raw, &job->fault);

    raw_reply_free(&raw);
    return released || job->fault.kind == FAULT_NO_SUCH_RESERVATION;
}

static bool add_device(struct slurm_job *job, const char *index, const struct gres *gres,
                       const struct offered_devices *offered)
{
    uint64_t number = value_or(parse_digits(index), UINT64_MAX);

    if (number >= gres->gpus.count)
        return fail(&job->fault, FAULT_NO_SUCH_DEVICE, "%s lists no GPU number %.20s for this node",
                    gres->path, index);

    const struct offered_device *entry =
        gres_find_device(gres->gpus.items[number].file, offered, &job->fault);
    if (!entry)
        return false;
    job->handover.indices.items[job->handover.indices.count++] = index;
    job->handover.devices.items[job->handover.devices.count++] =
        keep(job->invocation, "%s", entry->device->id);
    return true;
}

/* slurmd keeps the GPU numbers that it detected at its start, even if a GPU has since gone. */
static bool numbers_hold(const struct gres *gres, const struct offered_devices *offered,
                         struct fault *fault)
{
    EACH (gpu, gres->gpus)
        if (gres->detected && !gres_find_device(gpu->file, offered, fault))
            return false;
    return true;
}

static bool find_devices(struct slurm_job *job, const struct gres *gres, uint64_t wait_ms)
{
    struct client *client = job->invocation->client;
    char *indices = keep(job->invocation, "%s", job_gpus());
    struct offered_devices offered;

    job->handover.indices.items = allocate(job->invocation, strlen(indices), sizeof(const char *));
    job->handover.devices.items = allocate(job->invocation, strlen(indices), sizeof(const char *));
    /* Go on even if a probe is still running: it may be of a driver that the job does not use. */
    client_await_probes(client, wait_ms, &job->fault);

    bool found =
        offered_read(&offered, client, &job->fault) && numbers_hold(gres, &offered, &job->fault);
    for (char *index; found && (index = strsep(&indices, ","));)
        found = add_device(job, index, gres, &offered);
    offered_free(&offered);
    return found;
}

static char *show_job(struct slurm_job *job)
{
    return SLURM_RUN(job->invocation, &job->fault, "scontrol", "--details", "show", "job",
                     job->handle);
}

/*
 * One task of each array has the array's own id, which to scontrol means every task. Its other
 * name, such as "7_12", is asked of squeue, since a job's name can forge the lines of scontrol.
 */
static bool narrow_handle(struct slurm_job *job)
{
    const char *start = keep(job->invocation, "%" PRIu64 " ", job->id);
    char *lines = SLURM_RUN(job->invocation, &job->fault, "squeue", "--noheader", "--all",
                            "--format=%A %i", "--jobs", job->handle);

    job->handle = nullptr;
    if (!lines)
        return false;
    for (char *line; (line = strsep(&lines, "\n"));)
        if (starts_with(line, start))
            job->handle = line + strlen(start);
    return job->handle || fail(&job->fault, FAULT_SYSTEM_FAILURE, "squeue does not list it");
}

static bool ask_allocation(struct slurm_job *job, const char *node,
                           struct slurm_allocation *allocation)
{
    char *report = show_job(job);

    if (!report)
        job->handle = nullptr;
    else if (strstr(report, keep(job->invocation, " ArrayJobId=%s ", job->handle)))
        report = narrow_handle(job) ? show_job(job) : nullptr;
    return report && allocation_parse(report, node, allocation, &job->fault);
}

static bool reserve(struct slurm_job *job)
{
    const char *node = job->handover.node;
    uint64_t wait_ms = value_or(option_number(job->invocation, "wait"), DEFAULT_WAIT_MS);
    struct slurm_allocation allocation;
    struct gres gres;
    struct reservation_reply reply;

    if (!ask_allocation(job, node, &allocation))
        return false;
    if (!allocation.whole_gpus && allocation.shards_on_each == 0)
        return true;
    /* The release is for an earlier run of a requeued job, whose epilog found the daemon down. */
    if (!gres_read(job->invocation, node, &gres, &job->fault) ||
        !find_devices(job, &gres, wait_ms) || !release(job))
        return false;

    struct reserve_request request = {
        .size = allocation.whole_gpus ? WHOLE_GPU_LEAST
                                      : mul_capped(allocation.shards_on_each, gres.shard_size),
        .take_all = allocation.whole_gpus,
        .devices = job->handover.devices,
        .name = job->name,
        .uid = known(job->uid),
        .wait_ms = known(wait_ms),
    };
    if (!try_ask(job->invocation, &method_reserve, &request, &reply, &job->fault))
        return false;
    job->handover.reservation = reply.reservation.id;
    return true;
}

/* A job that cannot be requeued, such as an interactive one, goes on to fail in its first task. */
static void tell_slurm(struct slurm_job *job)
{
    struct invocation *invocation = job->invocation;
    struct fault fault;

    if (!SLURM_RUN(invocation, &fault, "scontrol", "update",
                   keep(invocation, "JobId=%s", job->handle),
                   keep(invocation, "AdminComment=%s", job->handover.failure)) ||
        (option_given(invocation, "requeue") &&
         !SLURM_RUN(invocation, &fault, "scontrol", "requeue", job->handle)))
        complain("%s", fault.message);
}

static int run_prolog(struct invocation *invocation)
{
    struct slurm_job job = current_job(invocation);

    if (!job_gpus())
        return STATUS_OK;
    job.handover.node = slurm_node(invocation);
    if (!reserve(&job))
        job.handover.failure = keep(invocation, "job %" PRIu64 " has no GPU memory on %s: %s",
                                    job.id, job.handover.node, job.fault.message);
    if (!handover_write(job.id, &job.handover, &job.fault))
        complain("%s", job.fault.message);
    if (job.handover.failure)
        complain("%s", job.handover.failure);
    if (job.handover.failure && job.handle)
        tell_slurm(&job);
    return STATUS_OK;
}

static int run_epilog(struct invocation *invocation)
{
    struct slurm_job job = current_job(invocation);

    if ((handover_remove(job.id) || job_gpus()) && !release(&job))
        complain("%s is left for the health check to release: %s", job.name, job.fault.message);
    return STATUS_OK;
}

const struct command command_slurm_prolog = {
    .name = "slurm-prolog",
    .summary = "Slurm's Prolog: reserve a job's shards or GPUs",
    .details = "Makes the reservation slurm-JOBID for the job's user, on the GPUs that Slurm\n"
               "chose. If it cannot, it still succeeds, so that the node is not drained: the job\n"
               "fails at its first task, with the reason in its output and its AdminComment.\n",
    .examples = "gpumemctl slurm-prolog --wait 30s --requeue\n",
    .options =
        OPTIONS({"wait", 'w', OPTION_TIME, "TIME", "how long to wait for memory (10s)"},
                {"requeue", 0, OPTION_FLAG, nullptr, "requeue a batch job instead of failing"}),
    .no_json = true,
    .run = run_prolog,
};

const struct command command_slurm_epilog = {
    .name = "slurm-epilog",
    .summary = "Slurm's Epilog: release a job's memory",
    .details = "Releases the reservation slurm-JOBID, if there is one. It succeeds even if the\n"
               "daemon is down; slurm-health then releases the memory later.\n",
    .examples = "gpumemctl slurm-epilog\n",
    .no_json = true,
    .run = run_epilog,
};
