/* gpumemctl slurm-config: the lines that describe this node to Slurm. */
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/cluster/slurm/gres.h"
#include "client/ctl/cluster/slurm/site.h"
#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/lib/lineup.h"

/* For what a driver keeps for itself, and for a job that overshoots before it is measured. */
#define DEFAULT_MARGIN (512 * MIB)

struct offer {
    const struct device *device;
    const char *files; /* NULL if Slurm has no way to name it */
    uint64_t shards;
};

struct plan {
    const char *node;
    uint64_t shard_size;
    const char *flags;
    LIST_OF(struct offer) offers;
    uint64_t gpus, shards;
};

/* Every job opens these, so Slurm must not keep them for one GPU's job. */
static bool is_control_file(const char *path)
{
    const char *name = strrchr(path, '/');

    return same_text(name, "/nvidiactl") || same_text(name, "/kfd");
}

static const char *files_of(struct invocation *invocation, const struct device *device)
{
    string_list files = {allocate(invocation, device->nodes.count, sizeof(const char *)), 0};

    EACH (node, device->nodes)
        if (!is_control_file(*node))
            files.items[files.count++] = *node;
    return join_texts(invocation, files, ",");
}

/* Slurm sets the variable of each vendor named here, and the flags must agree across a node. */
static const char *flags_for(struct invocation *invocation, const struct pool *pool)
{
    static const char *const names[RULE_NONE] = {[RULE_NVIDIA] = "nvidia_gpu_env",
                                                 [RULE_ROCR] = "amd_gpu_env",
                                                 [RULE_AMD_LEGACY] = "opencl_env",
                                                 [RULE_INTEL] = "intel_gpu_env"};
    const char *chosen[RULE_NONE];
    string_list flags = {chosen, 0};

    for (enum vendor_rule rule = 0; rule < RULE_NONE; rule++)
        EACH (member, pool->members)
            if (rule_covers(rule, member->device)) {
                chosen[flags.count++] = names[rule];
                break;
            }
    return flags.count > 0 ? join_texts(invocation, flags, ",") : "no_gpu_env";
}

static void add_offer(struct invocation *invocation, struct plan *plan, const struct pool *pool,
                      const struct member *member)
{
    uint64_t margin = value_or(option_number(invocation, "margin"), DEFAULT_MARGIN);
    struct gres_gpu gpu = {files_of(invocation, member->device),
                           sub_capped(member->capacity->heap_size, margin) / plan->shard_size};
    struct fault fault;
    bool nameable = gpu.files && gres_find_member(&gpu, pool, &fault) == member;

    plan->offers.items[plan->offers.count++] =
        (struct offer){member->device, nameable ? gpu.files : NULL, gpu.shards};
    plan->gpus += nameable;
    plan->shards += nameable ? gpu.shards : 0;
}

static void print_slurm_lines(const struct plan *plan)
{
    say("SelectType=select/cons_tres");
    say("GresTypes=gpu,shard");
    say("PrologFlags=Alloc");
    say("Prolog=" PKGLIBEXECDIR "/slurm-prolog");
    say("TaskProlog=" PKGLIBEXECDIR "/slurm-task-prolog");
    say("Epilog=" PKGLIBEXECDIR "/slurm-epilog");
    say("HealthCheckProgram=" PKGLIBEXECDIR "/slurm-health");
    say("HealthCheckInterval=300");
    say("# Add Gres to the node's own line.");
    printf("NodeName=%s Gres=gpu:%" PRIu64, plan->node, plan->gpus);
    if (plan->shards > 0)
        printf(",shard:%" PRIu64, plan->shards);
    putchar('\n');
}

static const char *files_key(const struct offer *offer)
{
    return strchr(offer->files, ',') ? "MultipleFiles" : "File";
}

static void print_gres_lines(const struct plan *plan)
{
    say(SHARD_SIZE_REMARK " %" PRIu64 " MiB", plan->shard_size / MIB);
    say("NodeName=%s AutoDetect=off", plan->node);
    EACH (offer, plan->offers) {
        say("# %s (%s)%s", offer->device->id, offer->device->name,
            offer->files ? "" : " has no device file of its own, and is left out.");
        if (offer->files)
            say("NodeName=%s Name=gpu %s=%s Flags=%s", plan->node, files_key(offer), offer->files,
                plan->flags);
    }
    EACH (offer, plan->offers)
        if (offer->files && offer->shards > 0)
            say("NodeName=%s Name=shard %s=%s Count=%" PRIu64, plan->node, files_key(offer),
                offer->files, offer->shards);
}

static bool print_plan(struct invocation *invocation, struct plan *plan, const struct pool *pool,
                       struct fault *fault)
{
    const char *only = invocation->operands.items[0];

    plan->flags = flags_for(invocation, pool);
    plan->offers.items = allocate(invocation, pool->members.count, sizeof(struct offer));
    EACH (member, pool->members)
        add_offer(invocation, plan, pool, member);
    EACH (problem, pool->table.problems)
        complain("warning: %s: %s", problem->source, problem->message);
    if (plan->gpus == 0)
        return fail(fault, FAULT_NO_SUCH_DEVICE,
                    "no device here has a device file, by which Slurm could hand it out");
    if (!only)
        puts("### slurm.conf");
    if (!same_text(only, "gres.conf"))
        print_slurm_lines(plan);
    if (!only)
        puts("\n### gres.conf");
    if (!same_text(only, "slurm.conf"))
        print_gres_lines(plan);
    return true;
}

static int run_config(struct invocation *invocation)
{
    const char *only = invocation->operands.items[0];
    struct plan plan = {
        .node = site_node(invocation),
        .shard_size = value_or(option_number(invocation, "shard-size"), DEFAULT_SHARD_SIZE),
    };
    struct pool pool = {0};
    struct fault fault;

    if (only && !same_text(only, "slurm.conf") && !same_text(only, "gres.conf"))
        die_usage(invocation, "write slurm.conf or gres.conf, not \"%.200s\"", only);
    if (plan.shard_size == 0 || plan.shard_size % MIB != 0)
        die_usage(invocation, "--shard-size must be a whole number of MiB, such as 512M or 2G");

    bool printed = pool_await_probes(invocation->link, PROBE_WAIT_MS, &fault) &&
                   pool_take(&pool, invocation->link, &fault) &&
                   print_plan(invocation, &plan, &pool, &fault);
    pool_free(&pool);
    if (!printed)
        die(invocation, &fault);
    return STATUS_OK;
}

const struct command command_slurm_config = {
    .name = "slurm-config",
    .operands = "[slurm.conf|gres.conf]",
    .most_operands = 1,
    .summary = "print this node's lines for Slurm",
    .details = "Each GPU gets as many shards as fit in its heap less the margin. Copy the\n"
               "comment that gives the shard size too: the hooks read it from gres.conf.\n",
    .examples = "gpumemctl slurm-config\n"
                "gpumemctl slurm-config --shard-size 2G gres.conf >> /etc/slurm/gres.conf\n",
    .options = OPTIONS({"shard-size", 0, OPTION_SIZE, "SIZE", "the memory of one shard (1G)"},
                       {"margin", 0, OPTION_SIZE, "SIZE", "what to keep back on each GPU (512M)"},
                       NODE_OPTION),
    .no_json = true,
    .run = run_config,
};
