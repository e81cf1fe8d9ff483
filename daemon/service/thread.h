/* Runs a blocking call off the loop. libuv's pool would abort if it could not start a thread. */
#pragma once

#include <uv.h>

#include "proto/fault.h"

/* Calls `work` on a new thread, and then `done` from the loop. After a failure, calls neither. */
bool thread_run(uv_loop_t *loop, void (*work)(void *context), void (*done)(void *context),
                void *context, struct fault *fault);
