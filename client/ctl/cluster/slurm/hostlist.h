/* Slurm's lists of names, such as "n[01-04,9],login" and "/dev/nvidia[0-3]". */
#pragma once

#include "proto/basics.h"

/* Returns false to stop. */
typedef bool name_visitor(const char *name, void *context);

/* Visits each name in order. False if it was stopped, or the list is malformed or vast. */
bool hostlist_each(const char *list, name_visitor *visit, void *context);

bool hostlist_contains(const char *list, const char *name);
