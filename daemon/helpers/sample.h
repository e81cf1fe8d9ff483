/* The processes in a sample, and what each uses. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/devices/observations.h"

/* nullptr for a process that uses nothing, as far as the source tells. */
struct process_use *sample_find_process(const struct sample *sample, uint64_t pid);

/* Two lists may name one process, and then both count the same memory: the larger figure stands. */
void sample_note_use(struct sample *sample, uint64_t pid, uint64_t used, struct arena *arena);
