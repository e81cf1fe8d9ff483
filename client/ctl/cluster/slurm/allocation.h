/* What Slurm gave a job on this node. Its hooks are told the GPUs, but not the shards. */
#pragma once

#include "proto/fault.h"

struct slurm_allocation {
    bool whole_gpus;
    uint64_t shards_on_each; /* 0 with neither, as for a job that uses Slurm's MPS */
};

/* Reads the output of `scontrol --details show job`, which it cuts up. */
bool allocation_parse(char *report, const char *node, struct slurm_allocation *allocation,
                      struct fault *fault);
