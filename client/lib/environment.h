/* The variables that a program's drivers and loader read once, at their first call. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* Names the reservation that a process and its descendants run inside. */
#define RESERVATION_VARIABLE "GPUMEM_RESERVATION"

/* The OpenCL layer's file, among the private modules. */
#define LAYER_MODULE "gpumem-layer.so"

/* Whether the process's environment holds every one of these values. */
bool environment_matches(string_map wanted);

bool environment_apply(string_map wanted, struct fault *fault);

/* Puts `entry` first in a variable that is a list with colons, unless it is there already. */
bool environment_prepend(const char *name, const char *entry, struct fault *fault);

/* The reservation that the environment names, or NULL. */
const char *environment_reservation(void);

/* Sets a variable; a NULL value unsets it. */
bool environment_set(const char *name, const char *value, struct fault *fault);

/* Whether a variable that is a list with colons holds `entry`. */
bool environment_lists(const char *name, const char *entry);
