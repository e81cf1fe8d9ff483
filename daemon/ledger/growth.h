/* Changing what a job has, at once or not at all. Measured use is fresh. */
#pragma once

#include "daemon/ledger/capacity.h"

bool reservation_resize(struct reservation *reservation, uint64_t size, const struct user *caller,
                        struct fault *fault);

/* Whether that size is more than it has on some device. */
bool reservation_would_grow(const struct reservation *reservation, uint64_t size);

/*
 * The job's charges were just read, and the ledger settled. Whether its limit is now `size` or
 * more. Where the job draws on the pool, that raises its limit if it can, and by a step more, so
 * that the job need seldom ask.
 */
bool job_extend(struct job *job, const struct device *device, uint64_t size);
