/* The listening socket: systemd's, or else one of our own. */
#pragma once

#include "proto/fault.h"

/* Returns the descriptor, or -1. `*own` says that the caller should unlink `path` at the end. */
int listener_open(const char *path, bool *own, struct fault *fault);
