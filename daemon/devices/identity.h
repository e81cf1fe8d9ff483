/* Decides which views are one card, and what each card is called. */
#pragma once

#include "daemon/devices/views.h"

/* Fills the table's cards with their views and names. */
void identity_make_devices(struct table *table, view_list views, const struct config *config);

/* Whether some platform shows both cards, which proves them distinct. */
bool devices_share_a_platform(const struct device *a, const struct device *b);

/* Lower-case letters, digits and dashes, from `text` up to its first " (". */
const char *slug(struct arena *arena, const char *text);
