/* Finds the installed OpenCL drivers as the loader does, without loading any. */
#pragma once

#include "daemon/base/memory.h"
#include "proto/records.h"

struct installed_driver {
    const char *source;  /* the .icd file or the variable that names it */
    const char *library; /* for dlopen */
};

struct installed_drivers {
    LIST_OF(struct installed_driver) drivers; /* each library once, in name order */
    problem_list problems; /* unreadable or empty .icd files; or that no driver is installed */
    bool chosen;           /* OCL_ICD_VENDORS is set: serve these drivers' devices alone */
};

struct installed_drivers drivers_find(struct arena *arena);
