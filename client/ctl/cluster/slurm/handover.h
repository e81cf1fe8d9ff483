/*
 * The file in which the prolog passes a job's reservation to its tasks; Slurm offers no other way.
 */
#pragma once

#include "client/ctl/command.h"

struct handover {
    const char *node;        /* this one, as Slurm knows it */
    const char *failure;     /* why the job has no memory, */
    const char *reservation; /* or its reservation. Neither: gpumem does not limit this job. */
    string_list indices;     /* Slurm's numbers for the job's GPUs, */
    string_list devices;     /* and their ids */
};

bool handover_write(uint64_t job, const struct handover *handover, struct fault *fault);

/* False if there is none to read. It lasts as long as the command runs. */
bool handover_read(struct invocation *invocation, uint64_t job, struct handover *handover);

/* Whether there was one. */
bool handover_remove(uint64_t job);
