/* The device table as clients are told about it. */
#pragma once

#include "daemon/devices/table.h"
#include "proto/methods.h"

struct devices_reply table_describe(const struct table *table, struct arena *arena);
