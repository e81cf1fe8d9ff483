/* gpumem-verify: finds the largest buffer and the total that really work on one device. */
#include <err.h>
#include <json.h>
#include <stdlib.h>
#include <sysexits.h>

#include "daemon/base/memory.h"
#include "daemon/helpers/channel.h"
#include "daemon/helpers/verify/search.h"
#include "daemon/helpers/verify/trial.h"
#include "proto/message.h"

/* Small enough to fit any card, and large enough to show in its free memory. */
#define FIRST_SIZE (64 * MIB)
/* A driver may serve this much from memory that it already holds. */
#define POOLED (8 * MIB)
/* A total is held in at least this many buffers, so that it needs no one large gap. */
#define LEAST_PIECES 8

struct proof_run {
    struct proof_task task;
    uint64_t room; /* most_total, less the driver's overhead */
    bool watched;  /* what is written shows in the device's use */
    struct figures reported;
    struct proof proof;
    struct fault fault;
};

static void report_progress(char *text)
{
    channel_send(&proof_line_type, &(struct proof_line){.progress = text});
    free(text);
}

static bool has_spilled(const struct trial_result *trial, uint64_t size)
{
    return trial->resident.known && add_capped(trial->resident.value, POOLED) < size;
}

static void report_trial(const struct trial_result *trial, uint64_t size, uint64_t piece)
{
    /* Larger units would not tell neighbouring trials apart. */
    char *what = xasprintf("%ju MiB in %s", (uintmax_t)(size / MIB),
                           piece >= size ? "one buffer" : "several buffers");

    if (trial->outcome != TRIAL_PASSED)
        report_progress(xasprintf("%s: %s", what, trial->fault.message));
    else if (has_spilled(trial, size))
        report_progress(xasprintf("%s: only %ju MiB of it is on the device", what,
                                  (uintmax_t)(trial->resident.value / MIB)));
    else
        report_progress(xasprintf("%s works", what));
    free(what);
}

/* Learns that the driver works at all, what it takes for itself, and whether spills would show. */
static bool make_first_trial(struct proof_run *run)
{
    const struct proof_task *task = &run->task;
    uint64_t size = min_u64(FIRST_SIZE, min_u64(task->most_buffer, task->most_total / 2));

    if (size < KIB)
        return fail(&run->fault, FAULT_NOT_ENOUGH_MEMORY, "too little memory is free");
    report_progress(xstrdup("starting the driver"));

    struct trial_result trial = trial_run(task, size, size);
    if (trial.outcome != TRIAL_PASSED) {
        run->fault = trial.fault;
        return false;
    }
    run->watched = trial.resident.known && !has_spilled(&trial, size);
    if (!run->watched && (task->target || trial.resident.known)) {
        report_progress(
            xstrdup("what is written does not show as use, so a spill would go unseen"));
        trial.overhead = UNKNOWN;
    }
    run->reported = trial.reported;
    run->proof = (struct proof){.max_alloc_size = size, .overhead = trial.overhead};
    run->room = sub_capped(task->most_total, value_or(trial.overhead, 0)) / MIB * MIB;
    return true;
}

/* Leaves the answer in `search->works`. Returns false if the driver stopped working altogether. */
static bool find_largest(struct proof_run *run, struct search *search, uint64_t piece)
{
    uint64_t start = search->works, on_device = start;
    bool spilled = false;

    for (uint64_t size; (size = search_next(search));) {
        struct trial_result trial = trial_run(&run->task, size, piece);
        if (trial.outcome == TRIAL_NOT_STARTED) {
            run->fault = trial.fault;
            return false;
        }
        if (!run->watched)
            trial.resident = UNKNOWN;
        report_trial(&trial, size, piece);

        bool passed = trial.outcome == TRIAL_PASSED && !has_spilled(&trial, size);
        spilled |= has_spilled(&trial, size);
        if (passed)
            on_device = min_u64(size, value_or(trial.resident, size));
        search_record(search, size, passed);
    }
    /* On a driver that spills, a small shortfall may be a spill too, and not its pool. */
    if (spilled)
        search->works = max_u64(start, on_device);
    run->proof.spilled |= spilled;
    return true;
}

/* A failure close to all that was free tells only how much was free. */
static bool hit_ceiling(const struct proof_run *run, const struct search *search)
{
    uint64_t margin = max_u64(run->room / 64, FIRST_SIZE);

    return search->fails.known && add_capped(search->fails.value, margin) < run->room;
}

static bool find_largest_buffer(struct proof_run *run)
{
    struct search search = {.bound = min_u64(run->task.most_buffer, run->room),
                            .reported = run->reported.max_alloc_size,
                            .works = run->proof.max_alloc_size};

    if (!find_largest(run, &search, UINT64_MAX))
        return false;
    run->proof.max_alloc_size = search.works;
    run->proof.max_alloc_is_ceiling = hit_ceiling(run, &search);
    /* The last of the memory may cost more, and what is free less the overhead must work. */
    if (run->proof.overhead.known && search.fails.known && !run->proof.max_alloc_is_ceiling)
        run->proof.overhead = known(run->task.most_total - search.works);
    return true;
}

static bool find_total(struct proof_run *run)
{
    struct search search = {.bound = run->room,
                            .reported = run->reported.global_mem_size,
                            .works = run->proof.max_alloc_size};
    uint64_t share = (run->room / LEAST_PIECES / MIB + 1) * MIB;

    if (!find_largest(run, &search, min_u64(share, run->proof.max_alloc_size)))
        return false;
    run->proof.total_size = search.works;
    run->proof.total_is_ceiling = hit_ceiling(run, &search);
    return true;
}

int main(int argc, char **argv)
{
    struct proof_run run = {};
    const char *why;

    if (argc != 2)
        errx(EX_USAGE, "usage: gpumem-verify TASK; to prove a device, run gpumemctl verify");

    struct json_object *tree =
        message_read_record(argv[1], strlen(argv[1]), &proof_task_type, &run.task, &why);
    if (!tree)
        errx(EX_DATAERR, "bad task: %s", why);
    channel_open();
    if (make_first_trial(&run) && find_largest_buffer(&run) && find_total(&run))
        channel_send(&proof_line_type, &(struct proof_line){.proof = &run.proof});
    else
        channel_send(&proof_line_type, &(struct proof_line){.problem = run.fault.message});
    json_object_put(tree);
    return EX_OK;
}
