/* The variables that a program's drivers and loader read once, at their first call, and our own. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* Names the reservation that a process and its descendants run inside. */
#define RESERVATION_VARIABLE "GPUMEM_RESERVATION"

/* The ids of a job's only devices, with commas. It hides what no driver's variable can. */
#define DEVICES_VARIABLE "GPUMEM_DEVICES"

/* The reservation that the environment names, or nullptr. */
const char *environment_reservation(void);

/* Whether DEVICES_VARIABLE leaves the device in sight. */
bool environment_shows(const struct devices_reply *table, const char *id);

/* Whether the process's environment holds every one of these values. */
bool environment_matches(string_map wanted);

/* A copy of those that drivers may read. The caller frees its items. False: no memory. */
bool environment_read_driver_variables(string_map *variables);

bool environment_apply(string_map wanted, struct fault *fault);

/* A nullptr value unsets it. */
bool environment_set(const char *name, const char *value, struct fault *fault);

/* These three are for a variable that is a list with colons. No entry is added twice. */
bool environment_lists(const char *name, const char *entry);
bool environment_prepend(const char *name, const char *entry, struct fault *fault);
bool environment_append(const char *name, const char *entry, struct fault *fault);

/* Takes the entry out of such a list, and unsets one that is then empty. */
bool environment_remove(const char *name, const char *entry, struct fault *fault);
