/* Brings the layer into this process, if its loader has not started yet, and into its children. */
#pragma once

#include "proto/fault.h"

/* The layer comes last in this list, for loaders that have no layers; see as_driver.c. */
#define DRIVERS_VARIABLE "OCL_ICD_FILENAMES"

/* `path` is the layer's file. */
bool layer_activate(const char *path, struct fault *fault);

/* Puts `entry` last in a variable that is a list with colons, unless it is there already. */
bool environment_append(const char *name, const char *entry, struct fault *fault);
