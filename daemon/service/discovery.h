/* Keeps the device table current: at boot, on retries, on hotplug and on request. */
#pragma once

#include "daemon/service/state.h"

bool discovery_load_history(struct service *service, struct fault *fault);

/*
 * Begins the first probe. From here on there is always a table. Each retry calls `find_names` if
 * the config names users or groups that were unknown.
 */
void discovery_start(struct service *service, void (*find_names)(struct service *service));

/* Makes a new table from the probe results, the config and the history as they now are. */
void discovery_rebuild(struct service *service);

/* Probes every driver again. `call`, if not nullptr, is answered when that has ended. */
void discovery_rescan(struct service *service, struct call *call);

/* Does so once a card whose figures are provisional has no job left. */
void discovery_rescan_if_due(struct service *service);

/* Whether a query must wait for the first probe. */
bool discovery_is_awaited(const struct service *service);

/* Stores the record and rebuilds the table. */
bool discovery_remember(struct service *service, const struct driver_record *record,
                        struct fault *fault);
