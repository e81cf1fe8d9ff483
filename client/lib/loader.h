/* The OpenCL loader and drivers of this process. Nothing here starts any of them. */
#pragma once

#include <limits.h>

#include "proto/fault.h"
#include "proto/layout.h"
#include "proto/methods.h"

#define LAYERS_VARIABLE "OPENCL_LAYERS"
/* For loaders that have no layers, the layer comes last in this list; see as_driver.c. */
#define DRIVERS_VARIABLE "OCL_ICD_FILENAMES"
/* How its path ends where it also comes first, which tells it that the list goes on. */
#define LEADING_LAYER "/./" LAYER_MODULE

/* Brings the layer at `path` into this process, if its loader has not started, and its children. */
bool layer_activate(const char *path, struct fault *fault);

bool library_is_loaded(const char *name);

/*
 * For a process that has entered another job: has enforcement, if it is loaded, take the charges
 * there now. It would at the next allocation, but until then both jobs would claim the memory.
 */
void enforcement_follow_job(void);

/* The budget module's side of that. */
void gpumem_budget_follow_job(void);

/* An OpenCL driver that is loaded, and so has read its variables; or nullptr. */
const struct driver *loaded_driver(const struct devices_reply *table);

/* Whether the libOpenCL.so.1 that this process has or would get reads neither. If so, its path. */
bool loader_ignores_layers(char path[PATH_MAX]);
