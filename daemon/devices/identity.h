/* Decides which views are one device, and what each device is called. */
#pragma once

#include "daemon/devices/views.h"

/* Fills the table's devices with their views and names. */
void identity_make_devices(struct table *table, view_list views, const struct config *config);

/* Whether some platform shows both devices, which proves them distinct. */
bool devices_share_a_platform(const struct device *a, const struct device *b);

/* Lower-case letters, digits and dashes, from `text` up to its first " (". */
const char *slug(struct arena *arena, const char *text);
