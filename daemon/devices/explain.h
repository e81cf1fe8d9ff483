/* Says in words where a card's limits come from, and what could raise them. */
#pragma once

#include "daemon/devices/environment.h"

struct explanation explain_device(const struct device *device, const struct user *user,
                                  const struct environment *environment, uint64_t job_limit,
                                  const char *job_bound, struct arena *arena);
