/* Chooses the one set of driver variables that serves every card that a process will see. */
#pragma once

#include "daemon/devices/policy.h"

typedef LIST_OF(const struct device *) device_list;

struct environment {
    string_map variables;
    string_list conflicts;
    bool narrow; /* it asks for 32-bit pointers */
};

struct environment environment_for(device_list visible, const struct user *user,
                                   struct arena *arena);
