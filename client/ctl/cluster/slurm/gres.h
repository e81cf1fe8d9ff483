/* This node's GPUs in the order in which Slurm numbers them. */
#pragma once

#include "client/ctl/cluster/offered.h"
#include "client/ctl/command.h"

#define DEFAULT_SHARD_SIZE GIB
#define GRES_GPUS_MAX 256

/* A comment to Slurm. It gives the size of the shards in the lines after it. */
#define SHARD_SIZE_REMARK "# gpumem shard size:"

struct gres_gpu {
    const char *file;
    uint64_t shards;
};

struct gres {
    const char *path;
    uint64_t shard_size;
    bool detected; /* by AutoDetect, so that the loss of one GPU renumbers the others */
    LIST_OF(struct gres_gpu) gpus; /* by Slurm's index */
};

/* Reads the gres.conf beside Slurm's slurm.conf and, if that has AutoDetect, asks slurmd. */
bool gres_read(struct invocation *invocation, const char *node, struct gres *gres,
               struct fault *fault);

/* The one device that has that device file. */
const struct offered_device *
gres_find_device(const char *file, const struct offered_devices *offered, struct fault *fault);
