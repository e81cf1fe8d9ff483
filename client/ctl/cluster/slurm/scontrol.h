/* What Slurm tells the programs that it runs, and Slurm's own commands. */
#pragma once

#include "client/ctl/command.h"

/* A job's reservation is named this, followed by the job's id. */
#define JOB_PREFIX "slurm-"

/* clang-format off */
#define NODE_OPTION {"node", 0, OPTION_TEXT, "NAME", "this node, as Slurm knows it"}
/* clang-format on */

/* A copy that lasts as long as the command runs. */
char *keep(struct invocation *invocation, const char *format, ...) PRINTF_LIKE(2, 3);

/* Nothing but decimal digits, and at most what the wire holds. nullptr is unknown. */
maybe_u64 parse_digits(const char *text);

/* --node, else $SLURMD_NODENAME, else the host's short name. */
const char *slurm_node(struct invocation *invocation);

/* A number that Slurm gives its hooks. Without it, the command was run by mistake and exits. */
uint64_t slurm_number(struct invocation *invocation, const char *variable);

/* Runs one of Slurm's commands and returns all that it printed, or nullptr. */
#define SLURM_RUN(invocation, fault, ...) \
    slurm_run(invocation, (const char *const[]){__VA_ARGS__, nullptr}, fault)
char *slurm_run(struct invocation *invocation, const char *const argv[], struct fault *fault);

/* The same, for a command that prints its result in its log, on standard error. */
char *slurm_run_for_log(struct invocation *invocation, const char *const argv[],
                        struct fault *fault);
