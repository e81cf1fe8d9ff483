#include "daemon/helpers/sample.h"

struct process_use *sample_find_process(const struct sample *sample, uint64_t pid)
{
    EACH (process, sample->processes)
        if (process->pid == pid)
            return process;
    return nullptr;
}

void sample_note_use(struct sample *sample, uint64_t pid, uint64_t used, struct arena *arena)
{
    struct process_use *process = sample_find_process(sample, pid);

    if (process)
        process->used = max_u64(process->used, used);
    else if (used > 0)
        *ARENA_APPEND(arena, sample->processes) = (struct process_use){pid, used};
}
