#include "daemon/sources/probe.h"

#include <json.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/message.h"

/* Far above any real machine; it bounds what a broken driver can make the daemon keep. */
#define LINES_MOST 1024

struct probe_trial {
    struct probe *probe;
    size_t number;
    struct helper *helper;
    size_t n_lines;
};

struct probe {
    struct probe_order order;
    uv_loop_t *loop;
    struct probe_result probed;
    struct probe_trial trials[N_TRIALS];
    struct arena arena;
};

static void start_trial(struct probe *probe, size_t number);

static bool may_read_variables(const struct probe_result *probed)
{
    EACH (seen, probed->trials[TRIAL_UNTOUCHED])
        if (family_of(seen)->may_read_variables)
            return true;
    return false;
}

static void note_busy_devices(struct probe *probe)
{
    string_list busy = probe->order.list_busy(probe->order.context, &probe->arena);

    EACH (id, busy)
        *ARENA_APPEND(&probe->arena, probe->probed.busy) = *id;
}

static void end_trial(struct probe_trial *trial)
{
    struct probe *probe = trial->probe;

    helper_stop(trial->helper);
    trial->helper = nullptr;
    if (trial->number == TRIAL_UNTOUCHED && may_read_variables(&probe->probed))
        for (size_t number = TRIAL_UNLOCKED; number < N_TRIALS; number++)
            start_trial(probe, number);
    for (size_t number = 0; number < N_TRIALS; number++)
        if (probe->trials[number].helper)
            return;
    note_busy_devices(probe);
    probe->order.on_done(probe->order.context, probe);
}

/* Reports each fault once: a driver that fails with no variable set fails in every trial. */
static void add_problem(struct probe_trial *trial, const char *lead, const char *problem)
{
    struct probe *probe = trial->probe;
    bool unlocked = trial->number == TRIAL_UNLOCKED && probe->probed.problems.count == 0;

    if (trial->number == TRIAL_UNTOUCHED || unlocked)
        *ARENA_APPEND(&probe->arena, probe->probed.problems) = arena_printf(
            &probe->arena, "%s%s%s", unlocked ? "with its variables set, " : "", lead, problem);
}

static void on_end(void *context, const char *why)
{
    struct probe_trial *trial = context;

    trial->helper = nullptr;
    add_problem(trial, "the driver's probe ", why);
    end_trial(trial);
}

/* Drops device files that do not exist: a client would conclude that it may not use the device. */
static void add_device(struct probe_trial *trial, const struct probed_device *seen)
{
    struct probe *probe = trial->probe;
    struct probed_device *kept = ARENA_APPEND(&probe->arena, probe->probed.trials[trial->number]);
    const char **texts[] = {&kept->platform, &kept->name, &kept->vendor,
                            &kept->version,  &kept->type, &kept->key,
                            &kept->uuid,     &kept->pci,  &kept->gpu_instance};

    *kept = *seen;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_strdup(&probe->arena, *texts[i]);
    kept->nodes = (string_list){};
    EACH (node, seen->nodes) {
        const char *path = arena_printf(&probe->arena, "%s%s", probe->order.host_root, *node);

        if (access(path, F_OK) == 0)
            *ARENA_APPEND(&probe->arena, kept->nodes) = path;
    }
}

static void on_line(void *context, const char *text, size_t length)
{
    struct probe_trial *trial = context;
    struct probe_line line;
    const char *why = "too many lines";
    struct json_object *tree =
        ++trial->n_lines > LINES_MOST
            ? nullptr
            : message_read_record(text, length, &probe_line_type, &line, &why);

    if (!tree) {
        add_problem(trial, "the driver's probe sent nonsense: ", why);
        end_trial(trial);
        return;
    }
    if (line.device)
        add_device(trial, line.device);
    if (line.problem)
        add_problem(trial, "", line.problem);
    json_object_put(tree);
    if (line.done)
        end_trial(trial);
}

static void start_trial(struct probe *probe, size_t number)
{
    struct probe_trial *trial = &probe->trials[number];
    const char *opencl[] = {"gpumem-probe", "opencl", probe->probed.library, nullptr};
    const char *nvml[] = {"gpumem-probe", "nvml", nullptr};

    *trial = (struct probe_trial){.probe = probe, .number = number};
    trial->helper = helper_spawn(probe->loop, probe->probed.is_nvml ? nvml : opencl, number,
                                 (struct helper_owner){on_line, on_end, trial});
    helper_set_deadline(trial->helper, probe->order.timeout_ms);
}

struct probe *probe_start(uv_loop_t *loop, const struct probe_order *order)
{
    struct probe *probe = xcalloc(1, sizeof(*probe));

    probe->order = *order;
    probe->loop = loop;
    probe->probed = (struct probe_result){
        .source = arena_strdup(&probe->arena, order->subject.source),
        .library = arena_strdup(&probe->arena, order->subject.library),
        .is_nvml = order->subject.is_nvml,
        .adds_none = order->subject.adds_none,
    };
    note_busy_devices(probe);
    start_trial(probe, TRIAL_UNTOUCHED);
    return probe;
}

const struct probe_result *probe_result(const struct probe *probe)
{
    return &probe->probed;
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    for (size_t number = 0; number < N_TRIALS; number++)
        helper_stop(probe->trials[number].helper);
    arena_free(&probe->arena);
    free(probe);
}
