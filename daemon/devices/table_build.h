/* Makes the device table from what the drivers, the kernel, the config and the history say. */
#pragma once

#include "daemon/devices/history.h"

struct table *table_build(const struct table_inputs *inputs);
