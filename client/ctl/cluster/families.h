/* Every metric, from the daemon's replies. */
#pragma once

#include <stdio.h>

#include "proto/methods.h"

struct readings {
    struct devices_reply table;
    struct limits_reply limits;
    struct capacity_reply capacities;
    struct reservations_reply ledger;
    struct statistics_reply statistics;
};

/* With nullptr, only that the daemon is down. */
void families_print(FILE *out, const struct readings *readings);
