#include "daemon/helpers/nvml.h"
#include "daemon/helpers/sources.h"

/* Room for processes that start between asking how many there are and asking which. */
#define SPARE_PROCESSES 32

typedef LIST_OF(struct nvml_process) process_list;

/* Handles are not kept: that of a MIG instance may come to stand for another. */
static int find_device(const struct sample_target *target, nvml_device *device, struct arena *arena)
{
    if (target->uuid)
        return NVML(by_uuid,
                    arena_printf(arena, "%s-%s", target->partition ? "MIG" : "GPU", target->uuid),
                    device);
    /* An instance's address is that of the whole card. */
    return target->pci && !target->partition ? NVML(by_pci, target->pci, device) : NVML_NOT_FOUND;
}

/* Empty if NVML does not tell, as under WSL. The memory then counts as nobody's, but as used. */
static process_list list_processes(nvml_process_lister *list, nvml_device device,
                                   struct arena *arena)
{
    struct nvml_process *processes = nullptr;
    unsigned count = 0;
    int result = NVML_INSUFFICIENT_SIZE;

    for (int tries = 0; list && result == NVML_INSUFFICIENT_SIZE && tries < 4; tries++) {
        count += SPARE_PROCESSES;
        processes = arena_calloc(arena, count, sizeof(*processes));
        result = list(device, &count, processes);
    }
    return (process_list){processes, result == NVML_SUCCESS ? count : 0};
}

static void note_processes(struct sample *sample, process_list processes, struct arena *arena)
{
    EACH (process, processes)
        if (process->used != UINT64_MAX)
            sample_note_use(sample, process->pid, process->used, arena);
}

static bool read_memory(nvml_device device, struct nvml_memory *memory, struct fault *fault)
{
    return nvml_check(NVML(memory, device, memory), "reading its free memory", fault);
}

bool read_nvml(struct round *round, const struct sample_target *target, struct sample *sample,
               struct fault *fault)
{
    nvml_device device = nullptr;
    struct nvml_memory before = {}, after = {};

    if (!nvml_check(nvml_start(), "starting NVML", fault) ||
        !nvml_check(find_device(target, &device, round->arena), "finding the device", fault) ||
        !read_memory(device, &before, fault))
        return false;

    process_list computing = list_processes(nvml.compute_processes, device, round->arena);
    process_list drawing = list_processes(nvml.graphics_processes, device, round->arena);
    if (!read_memory(device, &after, fault))
        return false;
    /* Memory that the lists show must not be free as well, whichever way it moved meanwhile. */
    sample->free = known(min_u64(before.free, after.free));
    sample->computing = computing.count > 0;
    note_processes(sample, computing, round->arena);
    note_processes(sample, drawing, round->arena);
    return true;
}
