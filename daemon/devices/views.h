/* Turns each driver's probes into views: what it gives when unlocked, and where each device is. */
#pragma once

#include "daemon/devices/table.h"

typedef LIST_OF(struct driver_view) view_list;

/* Sorted so that the order does not depend on how drivers or devices were listed. */
view_list views_collect(probe_result_list results, const struct host *host, struct arena *arena);

/* Two views from one platform are two devices, whatever else they share. */
bool views_are_siblings(const struct driver_view *a, const struct driver_view *b);

/* By more than 2%: a driver that reports what is free varies a little even when idle. */
bool figures_differ(const struct figures *a, const struct figures *b);
