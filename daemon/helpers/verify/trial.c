#include "daemon/helpers/verify/trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/helpers/measure.h"
#include "daemon/helpers/verify/pattern.h"

/* The device's free memory and this process's use of it, at one moment. */
struct memory_reading {
    maybe_u64 free;
    uint64_t own;
};

/* Of all drivers only AMD's tell, and Catalyst's kernel module has no other way to. */
static maybe_u64 free_by_driver(cl_device_id device)
{
    char *extensions = opencl_extensions(device);
    bool tells = opencl_offers(extensions, AMD_QUERIES);
    cl_bool unified = CL_TRUE;
    size_t kibibytes[2] = {}; /* in all, and in the largest block */

    free(extensions);
    opencl_device_value(device, CL_DEVICE_HOST_UNIFIED_MEMORY, &unified, sizeof(unified));
    if (!tells || unified ||
        opencl_device_value(device, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD, kibibytes, sizeof(kibibytes)))
        return UNKNOWN;
    return known(mul_capped(kibibytes[0], KIB));
}

/* `device` is nullptr before the driver is loaded. */
static struct memory_reading take_reading(const struct proof_task *task, cl_device_id device)
{
    if (!task->target)
        return (struct memory_reading){.free = device ? free_by_driver(device) : UNKNOWN};

    struct arena arena = {};
    struct sample_target target = *task->target;
    struct sample_request request = {task->host_root, {&target, 1}};
    const struct sample *sample = measure(&request, &arena).samples.items;
    const struct process_use *own = sample_find_process(sample, (uint64_t)getpid());
    struct memory_reading reading = {sample->free, own ? own->used : 0};

    arena_free(&arena);
    return reading;
}

/*
 * Either of two measures will do: others may free memory meanwhile, and not every source knows our
 * pid.
 */
static maybe_u64 growth(struct memory_reading from, struct memory_reading to)
{
    if (!from.free.known || !to.free.known)
        return UNKNOWN;
    return known(max_u64(sub_capped(from.free.value, to.free.value), sub_capped(to.own, from.own)));
}

/* All are written before any is checked, so that one which overlaps another shows. */
static bool hold_buffers(struct pattern *pattern, uint64_t total, uint64_t piece,
                         struct fault *fault)
{
    LIST_OF(struct test_buffer) buffers = {};
    bool passed = true;

    for (uint64_t left = total; passed && left >= sizeof(cl_uint); left = sub_capped(left, piece))
        passed = pattern_write(pattern, min_u64(left, piece), APPEND(buffers), fault);
    EACH (buffer, buffers)
        passed = passed && pattern_check(pattern, buffer, fault);
    free(buffers.items);
    return passed;
}

static void attempt(const struct proof_task *task, uint64_t total, uint64_t piece,
                    struct trial_result *trial)
{
    struct pattern pattern;
    struct memory_reading idle = take_reading(task, nullptr);

    /* A driver puts off some of its own allocations until the first kernel runs. */
    if (!pattern_open(&pattern, task, &trial->fault) ||
        !hold_buffers(&pattern, KIB, KIB, &trial->fault))
        return;
    opencl_device_value(pattern.session.device, CL_DEVICE_GLOBAL_MEM_SIZE,
                        &trial->reported.global_mem_size, sizeof(cl_ulong));
    opencl_device_value(pattern.session.device, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
                        &trial->reported.max_alloc_size, sizeof(cl_ulong));
    trial->outcome = TRIAL_FAILED;

    struct memory_reading ready = take_reading(task, pattern.session.device);
    if (!hold_buffers(&pattern, total, piece, &trial->fault))
        return;

    struct memory_reading full = take_reading(task, pattern.session.device);
    maybe_u64 taken = growth(idle, full);
    trial->resident = growth(ready, full);
    trial->overhead = taken.known ? known(sub_capped(taken.value, total)) : UNKNOWN;
    trial->outcome = TRIAL_PASSED;
}

/* Dies with its parent, leaves no core file, and is the first to go if the host runs short. */
static void become_expendable(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){});

    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

/* For a process that ended without giving a verdict. */
static void explain_death(int status, struct fault *fault)
{
    if (WIFSIGNALED(status))
        fail(fault, FAULT_SYSTEM_FAILURE, "the driver crashed: %s", strsignal(WTERMSIG(status)));
    else
        fail(fault, FAULT_SYSTEM_FAILURE, "the driver exited with status %d", WEXITSTATUS(status));
}

struct trial_result trial_run(const struct proof_task *task, uint64_t total, uint64_t piece)
{
    struct trial_result *shared =
        mmap(nullptr, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = 0;

    shared = must(shared == MAP_FAILED ? nullptr : shared);

    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        become_expendable(parent);
        attempt(task, total, piece, shared);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail(&shared->fault, FAULT_SYSTEM_FAILURE, "cannot run a trial: %m");

    struct trial_result trial = *shared;
    munmap(shared, sizeof(*shared));
    if (trial.outcome != TRIAL_PASSED && trial.fault.kind == FAULT_NONE)
        explain_death(status, &trial.fault);
    return trial;
}
