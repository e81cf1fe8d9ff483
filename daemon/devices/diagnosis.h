/* Finds what an admin should know about a finished table, and adds it to the table's problems. */
#pragma once

#include "daemon/devices/table.h"

/* The message of the problem that stands for a driver whose first probe has not ended. */
extern const char still_probing[];

void diagnose(struct table *table, const struct table_inputs *inputs);
