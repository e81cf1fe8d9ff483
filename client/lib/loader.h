/* Questions about the OpenCL libraries in this process, answered without starting any of them. */
#pragma once

#include <limits.h>

#include "proto/methods.h"

#define LAYERS_VARIABLE "OPENCL_LAYERS"

bool library_is_loaded(const char *name);

/* An OpenCL driver that is loaded, and so has read its variables; or NULL. */
const struct driver *loaded_driver(const struct devices_reply *table);

/* Whether the libOpenCL.so.1 that this process has or would get ignores layers. If so, its path. */
bool loader_ignores_layers(char path[PATH_MAX]);
