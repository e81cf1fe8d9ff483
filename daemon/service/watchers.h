/* Streams of GetCapacity replies: one at the start, and one whenever a figure changes. */
#pragma once

#include "daemon/service/service.h"

void watchers_start(struct service *service);

/* The call's request is a device_request. */
void watchers_add(struct service *service, struct call *call);

/* Capacity may have changed. */
void watchers_wake(struct service *service);

/* The capacity of one card, or with NULL of every card. */
struct capacity_reply capacity_report(const struct service *service, const struct device *device,
                                      struct arena *arena);
