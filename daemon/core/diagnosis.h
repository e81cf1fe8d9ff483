/* Finds what an admin should know about a finished table, and adds it to the table's problems. */
#pragma once

#include "daemon/core/table.h"

void diagnose(struct table *table, const struct table_inputs *inputs);
