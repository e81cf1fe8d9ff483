/* How data of some size can be laid out within a device's limits. */
#pragma once

#include "proto/records.h"

/* `overhead` is the part of the heap that the driver takes; `alignment` is in bytes. */
struct fit fit_plan(const struct limits *limits, uint64_t overhead, uint64_t alignment,
                    uint64_t size);
