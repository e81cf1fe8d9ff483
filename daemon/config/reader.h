/* Reads gpumem.conf and its drop-ins. */
#pragma once

#include "daemon/devices/config.h"
#include "proto/fault.h"

/*
 * Reads `path`, then `path`.d/ *.conf in name order. A missing main file is an error only if
 * `must_exist`. Returns nullptr and a FAULT_INVALID_CONFIG that gives file:line, the cause and what
 * to write. It looks up users and groups, which can block; it is safe to call on any thread.
 */
struct config *config_read(const char *path, bool must_exist, struct fault *fault);

void config_free(struct config *config);
