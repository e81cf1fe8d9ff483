/* The two things that gpumem-probe can ask. Each reports what it finds as it goes. */
#pragma once

#include "daemon/devices/observations.h"
#include "daemon/helpers/channel.h"
#include "proto/fault.h"

void probe_opencl(const char *library);
void probe_nvml(void);

static inline void report_device(const struct probed_device *device)
{
    channel_send(&probe_line_type, &(struct probe_line){.device = device});
}

static inline void report_problem(const struct fault *fault)
{
    channel_send(&probe_line_type, &(struct probe_line){.problem = fault->message});
}

static inline const char *unless_empty(const char *text)
{
    return text[0] ? text : nullptr;
}
