/* Measures the use of devices' memory, for gpumem-sampler and gpumem-verify. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/devices/observations.h"

/* A source that fails gives a sample with a problem and no figures. The reply lives in `arena`. */
struct sample_reply measure(const struct sample_request *request, struct arena *arena);

/* NULL for a process that uses nothing, as far as the source tells. */
struct process_use *sample_find_process(const struct sample *sample, uint64_t pid);
