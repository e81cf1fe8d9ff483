/* The hook that Slurm runs as the job's user before each task. Its output edits the task. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/ctl/cluster/slurm/handover.h"
#include "client/ctl/cluster/slurm/hostlist.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "client/ctl/output.h"
#include "client/ctl/run/job_environment.h"
#include "client/lib/device_order.h"
#include "client/lib/devices.h"
#include "client/lib/environment.h"

/* The id of the Slurm job for which this hook last edited the environment. */
#define JOB_VARIABLE "GPUMEM_SLURM_JOB"

static ssize_t write_as_print(void *cookie, const char *text, size_t length)
{
    bool *within_line = cookie;

    for (size_t i = 0; i < length; i++) {
        printf("%s%c", *within_line ? "" : "print ", text[i]);
        *within_line = text[i] != '\n';
    }
    return (ssize_t)length;
}

/* Slurm drops every line that is not a command, so complaints become "print" commands. */
static void send_complaints_to_task(void)
{
    static bool within_line;

    stderr = must(fopencookie(&within_line, "w", (cookie_io_functions_t){.write = write_as_print}));
    setvbuf(stderr, nullptr, _IONBF, 0);
}

[[noreturn]] static void fail_task(struct invocation *invocation, const char *reason)
{
    complain("%s", reason);
    finish(invocation, STATUS_FAILED);
}

/* A job that was submitted from another starts with that one's environment. */
static bool inherits_environment(const char *job)
{
    const char *origin = getenv(JOB_VARIABLE);

    return origin && !same_text(origin, job);
}

static string_list task_devices(struct invocation *invocation, const struct handover *handover,
                                const char *job)
{
    /* A step may have only some of the job's GPUs. */
    const char *step = inherits_environment(job) ? nullptr : getenv("SLURM_STEP_GPUS");
    string_list ids = {allocate(invocation, handover->devices.count, sizeof(const char *)), 0};

    for (size_t i = 0; i < min_u64(handover->devices.count, handover->indices.count); i++) {
        const struct device_info *device =
            devices_find(&ask_visibility(invocation)->table, handover->devices.items[i]);

        if (device && device_is_accessible(device) &&
            (!step || hostlist_contains(step, handover->indices.items[i])))
            ids.items[ids.count++] = device->id;
    }
    return ids;
}

static void print_change(struct invocation *invocation, const char *name, const char *value)
{
    if (!value)
        printf("unset %s\n", name);
    else if (!strchr(value, '\n'))
        printf("export %s=%s\n", name, value);
    else
        fail_task(invocation, keep(invocation, "$%s holds a line break; remove it", name));
}

/*
 * Otherwise a program that uses neither OpenCL nor CUDA would count beside the reservation, and
 * take its size twice. The task runs even if this fails, as it does inside a pid namespace.
 */
static void join_task(struct invocation *invocation, const char *reservation)
{
    struct join_request request = {reservation, parse_digits(getenv("SLURM_TASK_PID"))};
    struct reservation_reply reply;
    struct fault fault;

    try_ask(invocation, &method_join, &request, &reply, &fault);
}

static void enter_reservation(struct invocation *invocation, const struct handover *handover,
                              const char *job)
{
    string_list devices = task_devices(invocation, handover, job);

    if (devices.count == 0)
        fail_task(invocation, "this task cannot open a GPU that was reserved for its job; the GPU "
                              "is lost, or gres.conf has changed since slurmd started");

    string_map changes = job_environment(invocation, handover->reservation, devices);
    EACH (change, changes)
        print_change(invocation, change->name, change->value);
    print_change(invocation, JOB_VARIABLE, job);
    /* The socket may be named only in the hook's own settings, which the task does not inherit. */
    print_change(invocation, SOCKET_VARIABLE, getenv(SOCKET_VARIABLE));
    join_task(invocation, handover->reservation);
}

static void leave_reservation(struct invocation *invocation, const char *job)
{
    print_change(invocation, RESERVATION_VARIABLE, nullptr);
    print_change(invocation, DEVICES_VARIABLE, nullptr);
    print_change(invocation, JOB_VARIABLE, job);
}

static int run_task_prolog(struct invocation *invocation)
{
    uint64_t id = slurm_number(invocation, "SLURM_JOB_ID");
    const char *job = keep(invocation, "%" PRIu64, id);
    bool has_gpus = getenv("SLURM_GPUS_ON_NODE") || getenv("SLURM_SHARDS_ON_NODE");
    struct handover handover = {};

    send_complaints_to_task();
    if (has_gpus && !handover_read(invocation, id, &handover))
        fail_task(invocation, "the job has GPUs, but slurm-prolog reserved nothing on this node; "
                              "an admin should check Prolog in slurm.conf");
    if (handover.failure)
        fail_task(invocation, handover.failure);
    if (handover.reservation)
        enter_reservation(invocation, &handover, job);
    else if (inherits_environment(job))
        leave_reservation(invocation, job);
    return STATUS_OK;
}

const struct command command_slurm_task_prolog = {
    .name = "slurm-task-prolog",
    .summary = "Slurm's TaskProlog: hold a task to its job's memory",
    .details = "Gives the task the environment that `gpumemctl run` would, inside the\n"
               "reservation that slurm-prolog made. If there is none, it prints the reason and\n"
               "fails, which ends the task. A task with no GPU is left as it is.\n",
    .examples = "gpumemctl slurm-task-prolog\n",
    .no_json = true,
    .run = run_task_prolog,
};
