/* Keeps the device table current: at boot, on retries, on hotplug and on request. */
#pragma once

#include "daemon/service/service.h"

bool devices_load_history(struct service *service, struct fault *fault);

/* Begins the first probe. From here on there is always a table. */
void devices_start(struct service *service);

/* Makes a new table from the surveys, the config and the history as they now are. */
void devices_rebuild(struct service *service);

/* Probes every driver again. `call`, if not NULL, is answered when that has ended. */
void devices_rescan(struct service *service, struct call *call);

/* Whether a query must wait for the first probe. */
bool devices_are_awaited(const struct service *service);

/* Stores the memo and rebuilds the table. */
bool devices_remember(struct service *service, const struct memo *memo, struct fault *fault);
