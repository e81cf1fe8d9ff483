/*
 * The report has a line for each group of nodes, in one of these forms:
 *
 *     Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0-1),nic(CNT:1)
 *     Nodes=n3 CPU_IDs=0 Mem=0 GRES=shard:6(IDX:0)
 *     Nodes=n3 CPU_IDs=0 Mem=0 GRES=shard:6(0/78,6/78)        from Slurm 23.11 on
 */
#include "client/ctl/cluster/slurm/allocation.h"

#include <stdlib.h>

#include "client/ctl/cluster/slurm/hostlist.h"

static bool skip(char **text, const char *prefix)
{
    bool there = starts_with(*text, prefix);

    *text += there ? strlen(prefix) : 0;
    return there;
}

/* What follows GRES=, if the line is about this node. */
static char *resources_of(char *line, const char *node)
{
    line += strspn(line, " ");
    if (!skip(&line, "Nodes="))
        return nullptr;

    const char *nodes = strsep(&line, " ");
    char *resources = line ? strstr(line, " GRES=") : nullptr;
    return resources && hostlist_contains(nodes, node) ? resources + strlen(" GRES=") : nullptr;
}

/* A reservation has one size for all of its devices. */
static bool note_shards(struct slurm_allocation *allocation, uint64_t shards, struct fault *fault)
{
    if (shards == 0)
        return true;
    if (allocation->shards_on_each != 0 && allocation->shards_on_each != shards)
        return fail(fault, FAULT_CONFLICT,
                    "its shards lie unevenly on several GPUs; ask for "
                    "shards of one GPU, or for whole GPUs");
    allocation->shards_on_each = shards;
    return true;
}

static bool read_shards(struct slurm_allocation *allocation, const char *name, char *details,
                        struct fault *fault)
{
    if (skip(&details, "IDX:"))
        return note_shards(allocation, strtoull(strrchr(name, ':') + 1, nullptr, 10), fault);
    for (char *share; (share = strsep(&details, ","));)
        if (!note_shards(allocation, strtoull(share, nullptr, 10), fault))
            return false;
    return true;
}

static bool read_resources(struct slurm_allocation *allocation, char *resources,
                           struct fault *fault)
{
    for (char *details; (details = strsep(&resources, ")"));) {
        details += strspn(details, ",");

        const char *name = strsep(&details, "(");
        if (!details)
            continue;
        allocation->whole_gpus |= starts_with(name, "gpu:");
        if (starts_with(name, "shard:") && !read_shards(allocation, name, details, fault))
            return false;
    }
    return true;
}

bool allocation_parse(char *report, const char *node, struct slurm_allocation *allocation,
                      struct fault *fault)
{
    char *resources = nullptr;

    *allocation = (struct slurm_allocation){};
    for (char *line; (line = strsep(&report, "\n"));) {
        char *claimed = resources_of(line, node);

        /* The job's name and comment are printed as they are, line breaks included. */
        if (claimed && resources)
            return fail(fault, FAULT_CONFLICT,
                        "its name, comment or paths hold a line that reads "
                        "as an allocation; remove the line break");
        resources = claimed ? claimed : resources;
    }
    if (!resources)
        return fail(fault, FAULT_SYSTEM_FAILURE, "scontrol shows no allocation on %s", node);
    return read_resources(allocation, resources, fault);
}
