/* Chooses the one set of driver variables that serves every card that a process will see. */
#pragma once

#include "daemon/devices/policy.h"

typedef LIST_OF(const struct card *) card_list;

struct environment {
    string_map variables;
    string_list conflicts;
    bool narrow; /* it asks for 32-bit pointers */
};

struct environment environment_for(card_list visible, const struct person *person,
                                   struct arena *arena);
