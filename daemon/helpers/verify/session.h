/* An OpenCL context on the device to prove, with one program built for it. */
#pragma once

#include "daemon/devices/observations.h"
#include "daemon/helpers/icd.h"

/* Nothing in it is ever released: it lasts until its process ends. */
struct session {
    const cl_icd_dispatch *calls;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

bool session_open(struct session *session, const struct proof_task *task, const char *source,
                  struct fault *fault);
