/* gpumemctl slurm-health: whether the memory that Slurm counts on is there. */
#include <inttypes.h>

#include "client/ctl/cluster/slurm/gres.h"
#include "client/ctl/cluster/slurm/handover.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "client/ctl/output.h"
#include "proto/text.h"

/* Starts the reason of a drain that is ours to lift. */
#define REASON_PREFIX "gpumem: "

struct checkup {
    struct invocation *invocation;
    const char *node;
    struct reservations_reply ledger;
    const char *node_fault; /* the first finding that no user can have caused */
    bool strays;
};

static void find_fault(struct checkup *checkup, const char *finding)
{
    say("%s", finding);
    if (!checkup->node_fault)
        checkup->node_fault = keep(checkup->invocation, "%s", finding);
}

/* Only an admin can make an endless reservation, so no user's can pose as a job's. */
static maybe_u64 job_of(const struct reservation_info *reservation)
{
    bool ours = reservation->name && !reservation->parent && !reservation->expires_in_ms.known &&
                starts_with(reservation->name, JOB_PREFIX);

    return ours ? parse_digits(reservation->name + strlen(JOB_PREFIX)) : UNKNOWN;
}

static void release_orphan(struct checkup *checkup, const struct reservation_info *reservation)
{
    struct raw_reply raw;
    struct fault fault;

    if (client_call(checkup->invocation->client, &method_release,
                    &(struct release_request){.id = reservation->id}, nullptr, &raw, &fault))
        say("released %s, whose job has ended", reservation->name);
    raw_reply_free(&raw);
    handover_remove(job_of(reservation).value);
}

/* Run by hand, the check may have a wrong name for this node, under which no job here is listed. */
static bool started_under_other_name(const struct checkup *checkup, uint64_t job)
{
    struct handover handover;

    return handover_read(checkup->invocation, job, &handover) &&
           !same_text(handover.node, checkup->node);
}

/* The ledger was read first, so a job that starts meanwhile is not taken for one that ended. */
static void release_orphans(struct checkup *checkup)
{
    struct invocation *invocation = checkup->invocation;
    const char *jobs = nullptr;
    struct fault fault;

    EACH (reservation, checkup->ledger.reservations) {
        maybe_u64 job = job_of(reservation);

        if (!job.known || started_under_other_name(checkup, job.value))
            continue;
        if (!jobs)
            jobs = SLURM_RUN(invocation, &fault, "squeue", "--noheader", "--all", "--format=(%A)",
                             keep(invocation, "--nodelist=%s", checkup->node));
        if (!jobs) {
            complain("%s", fault.message);
            return;
        }
        if (!strstr(jobs, keep(invocation, "(%" PRIu64 ")", job.value)))
            release_orphan(checkup, reservation);
    }
}

struct strays {
    uint64_t reserved; /* outside Slurm */
    uint64_t overrun;  /* by its jobs */
};

static void add_stray(struct strays *strays, const struct grant_info *grant, bool is_job)
{
    uint64_t held = max_u64(grant->size, value_or(grant->used, 0));

    if (is_job)
        strays->overrun = add_capped(strays->overrun, held - grant->size);
    else
        strays->reserved = add_capped(strays->reserved, held);
}

static struct strays strays_in_ledger(const struct checkup *checkup, const char *device)
{
    struct strays strays = {};

    EACH_LISTED (reservation, checkup->ledger)
        EACH (grant, reservation->grants)
            if (!reservation->parent && same_text(grant->device, device))
                add_stray(&strays, grant, job_of(reservation).known);
    return strays;
}

static void check_strays(struct checkup *checkup, const struct gres_gpu *gpu,
                         const struct capacity *capacity, uint64_t spare)
{
    struct strays strays = strays_in_ledger(checkup, capacity->device);
    uint64_t unreserved = value_or(capacity->other_use, 0);
    uint64_t total = add_capped(add_capped(strays.reserved, strays.overrun), unreserved);

    if (total <= spare)
        return;
    checkup->strays = true;
    say("strays hold %s on %s (%s reserved outside Slurm, %s beyond jobs' reservations, %s with no "
        "reservation), and only %s is spare",
        format_size(total).text, gpu->file, format_size(strays.reserved).text,
        format_size(strays.overrun).text, format_size(unreserved).text, format_size(spare).text);
}

static void check_gpu(struct checkup *checkup, const struct gres_gpu *gpu, uint64_t shard_size,
                      const struct offered_devices *offered)
{
    struct invocation *invocation = checkup->invocation;
    struct fault fault;
    const struct offered_device *entry = gres_find_device(gpu->file, offered, &fault);
    uint64_t promised = mul_capped(gpu->shards, shard_size);

    if (!entry)
        find_fault(checkup, fault.message);
    else if (!entry->capacity->machine_available.known)
        find_fault(checkup,
                   keep(invocation, "the GPU at %s does not say how much is free", gpu->file));
    else if (promised > entry->capacity->heap_size)
        find_fault(checkup, keep(invocation,
                                 "the shards of %s come to %s, but its heap is %s; run "
                                 "`gpumemctl slurm-config` again",
                                 gpu->file, format_size(promised).text,
                                 format_size(entry->capacity->heap_size).text));
    else
        check_strays(checkup, gpu, entry->capacity,
                     promised > 0 ? entry->capacity->heap_size - promised : shard_size);
}

/* One slurm.conf serves the whole cluster, so this runs on nodes with no GPU too. */
static bool check_node(struct checkup *checkup, struct offered_devices *offered,
                       struct fault *fault)
{
    struct invocation *invocation = checkup->invocation;
    struct gres gres;

    if (!gres_read(invocation, checkup->node, &gres, fault))
        return false;
    if (gres.gpus.count == 0)
        return true;
    if (!client_await_probes(invocation->client, PROBE_WAIT_MS, fault) ||
        !try_ask(invocation, &method_list_reservations, nullptr, &checkup->ledger, fault))
        return false;
    release_orphans(checkup);
    if (!offered_read(offered, invocation->client, fault))
        return false;
    EACH (gpu, gres.gpus)
        check_gpu(checkup, gpu, gres.shard_size, offered);
    return true;
}

/* A node that someone else drained keeps that state and its reason. */
static bool drain_or_resume(const struct checkup *checkup, struct fault *fault)
{
    struct invocation *invocation = checkup->invocation;
    const char *node = keep(invocation, "NodeName=%s", checkup->node);
    char *reason = SLURM_RUN(invocation, fault, "sinfo", "--noheader", "--all", "--format=%E",
                             keep(invocation, "--nodes=%s", checkup->node));

    if (!reason)
        return false;
    if (checkup->node_fault && same_text(text_trim(reason), "none"))
        return SLURM_RUN(invocation, fault, "scontrol", "update", node, "State=DRAIN",
                         keep(invocation, "Reason=" REASON_PREFIX "%s", checkup->node_fault));
    if (!checkup->node_fault && starts_with(reason, REASON_PREFIX))
        return SLURM_RUN(invocation, fault, "scontrol", "update", node, "State=RESUME");
    return true;
}

static int run_health(struct invocation *invocation)
{
    struct checkup checkup = {.invocation = invocation, .node = slurm_node(invocation)};
    struct offered_devices offered = {};
    struct fault fault;

    if (!check_node(&checkup, &offered, &fault))
        find_fault(&checkup, fault.message);
    offered_free(&offered);
    if (option_given(invocation, "drain") && !drain_or_resume(&checkup, &fault))
        die(invocation, &fault);
    return checkup.node_fault || checkup.strays ? STATUS_FAILED : STATUS_OK;
}

const struct command command_slurm_health = {
    .name = "slurm-health",
    .summary = "Slurm's HealthCheckProgram: find lost GPUs and strays",
    .details = "Prints a line, and fails, for a daemon that is down, a GPU of gres.conf that is\n"
               "lost, shards that exceed a heap, and strays that hold memory which Slurm counts\n"
               "on. It also releases what ended jobs left reserved. Strays never drain a node.\n",
    .examples = "sudo gpumemctl slurm-health\n",
    .options = OPTIONS({"drain", 0, OPTION_FLAG, nullptr, "drain the node while it is at fault"},
                       NODE_OPTION),
    .no_json = true,
    .run = run_health,
};
