/* Measures the use of devices' memory, for gpumem-sampler and gpumem-verify. */
#pragma once

#include "daemon/helpers/sample.h"

/* A source that fails gives a sample with a problem and no figures. The reply lives in `arena`. */
struct sample_reply measure(const struct sample_request *request, struct arena *arena);
