/* gpumemctl slurm-config: the lines that describe this node to Slurm. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/cluster/slurm/gres.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/lib/device_order.h"

/* For what a driver keeps for itself, and for a job that overshoots before it is measured. */
#define DEFAULT_MARGIN (512 * MIB)

struct gres_offer {
    const struct device_info *device;
    const char *file;
    const char *type;
    uint64_t shards;
};

struct plan {
    const char *node;
    uint64_t shard_size;
    const char *flags;
    LIST_OF(struct gres_offer) offers;
};

/* Every job opens these, so Slurm must not keep them for one GPU's job. */
static bool is_control_file(const char *path)
{
    const char *name = strrchr(path, '/');

    return same_text(name, "/nvidiactl") || same_text(name, "/kfd");
}

/* A MIG instance shares its card's file, and has its own after that. */
static const char *own_file(const struct offered_devices *offered,
                            const struct offered_device *entry)
{
    const char *file = nullptr;
    struct fault fault;

    EACH (node, entry->device->nodes)
        if (!is_control_file(*node) && gres_find_device(*node, offered, &fault) == entry)
            file = *node;
    return file;
}

/* Slurm sets the variable of each vendor named here, and the flags must agree across a node. */
static const char *flags_for(struct invocation *invocation, const struct offered_devices *offered)
{
    static const char *const names[RULE_NONE] = {[RULE_NVIDIA] = "nvidia_gpu_env",
                                                 [RULE_ROCR] = "amd_gpu_env",
                                                 [RULE_AMD_LEGACY] = "opencl_env",
                                                 [RULE_INTEL] = "intel_gpu_env"};
    const char *chosen[RULE_NONE];
    string_list flags = {chosen, 0};

    for (enum vendor_rule rule = 0; rule < RULE_NONE; rule++)
        EACH (entry, offered->devices)
            if (rule_covers(rule, entry->device)) {
                chosen[flags.count++] = names[rule];
                break;
            }
    return flags.count > 0 ? join_texts(invocation, flags, ",") : "no_gpu_env";
}

/*
 * "nvidia_h100_80gb_hbm3". Slurm 22.05 hands a GPU out whole while its shards are in use, unless it
 * has a Type. One that started with a digit would be taken for a count.
 */
static const char *type_of(struct invocation *invocation, const struct device_info *device)
{
    char *type = keep(invocation, "%s%.60s", isalpha((unsigned char)*device->name) ? "" : "gpu_",
                      device->name);
    size_t length = 0;

    for (const char *from = type; *from; from++)
        if (isalnum((unsigned char)*from))
            type[length++] = (char)tolower((unsigned char)*from);
        else if (type[length - 1] != '_')
            type[length++] = '_';
    type[length - (type[length - 1] == '_')] = '\0';
    return type;
}

/* Those with shards come first, as Slurm needs them to. */
static void make_offers(struct invocation *invocation, struct plan *plan,
                        const struct offered_devices *offered)
{
    uint64_t margin = value_or(option_number(invocation, "margin"), DEFAULT_MARGIN);
    size_t with_shards = 0;

    plan->offers.items = allocate(invocation, offered->devices.count, sizeof(struct gres_offer));
    EACH (entry, offered->devices) {
        struct gres_offer offer = {
            entry->device, own_file(offered, entry), type_of(invocation, entry->device),
            sub_capped(entry->capacity->heap_size, margin) / plan->shard_size};

        if (!offer.file) {
            complain("%s is left out: it has no device file of its own", offer.device->id);
            continue;
        }

        size_t at = offer.shards > 0 ? with_shards++ : plan->offers.count;
        struct gres_offer *place = &plan->offers.items[at];
        memmove(place + 1, place, (plan->offers.count++ - at) * sizeof(offer));
        *place = offer;
    }
}

/* "gpu:a100:2,shard:a100:156", once for each type. */
static void print_totals(const struct plan *plan)
{
    EACH (offer, plan->offers) {
        size_t gpus = 0, earlier = 0;
        uint64_t shards = 0;

        EACH (other, plan->offers)
            if (same_text(other->type, offer->type)) {
                earlier += other < offer;
                gpus++;
                shards += other->shards;
            }
        if (earlier > 0)
            continue;
        printf("%sgpu:%s:%zu", offer == plan->offers.items ? "" : ",", offer->type, gpus);
        if (shards > 0)
            printf(",shard:%s:%" PRIu64, offer->type, shards);
    }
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
    printf("NodeName=%s Gres=", plan->node);
    print_totals(plan);
    putchar('\n');
}

static void print_gres_lines(const struct plan *plan)
{
    say(SHARD_SIZE_REMARK " %" PRIu64 " MiB", plan->shard_size / MIB);
    say("NodeName=%s AutoDetect=off", plan->node);
    EACH (offer, plan->offers) {
        say("# %s (%s)", offer->device->id, offer->device->name);
        say("NodeName=%s Name=gpu Type=%s File=%s Flags=%s", plan->node, offer->type, offer->file,
            plan->flags);
    }
    EACH (offer, plan->offers)
        if (offer->shards > 0)
            say("NodeName=%s Name=shard Type=%s File=%s Count=%" PRIu64, plan->node, offer->type,
                offer->file, offer->shards);
}

static bool print_plan(struct invocation *invocation, struct plan *plan,
                       const struct offered_devices *offered, struct fault *fault)
{
    const char *only = invocation->operands.items[0];

    plan->flags = flags_for(invocation, offered);
    make_offers(invocation, plan, offered);
    EACH (problem, offered->table.problems)
        complain("warning: %s: %s", problem->source, problem->message);
    if (plan->offers.count == 0)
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
        .node = slurm_node(invocation),
        .shard_size = value_or(option_number(invocation, "shard-size"), DEFAULT_SHARD_SIZE),
    };
    struct offered_devices offered = {};
    struct fault fault;

    if (only && !same_text(only, "slurm.conf") && !same_text(only, "gres.conf"))
        die_usage(invocation, "write slurm.conf or gres.conf, not \"%.200s\"", only);
    if (plan.shard_size == 0 || plan.shard_size % MIB != 0)
        die_usage(invocation, "--shard-size must be a whole number of MiB, such as 512M or 2G");

    bool printed = client_await_probes(invocation->client, PROBE_WAIT_MS, &fault) &&
                   offered_read(&offered, invocation->client, &fault) &&
                   print_plan(invocation, &plan, &offered, &fault);
    offered_free(&offered);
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
