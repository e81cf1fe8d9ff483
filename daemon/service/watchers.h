/* Streams of GetCapacity replies: one at the start, and one whenever a figure changes. */
#pragma once

#include "daemon/service/state.h"

void watchers_start(struct service *service);

/* The call's request is a device_request. See capacity_of() for `scope`. */
void watchers_add(struct service *service, struct call *call, const struct reservation *scope);

/* Tells them soon, if the ledger has changed. */
void watchers_follow(struct service *service);

/* The capacity of one device, or with nullptr of every device. */
struct capacity_reply capacity_report(const struct service *service, const struct device *device,
                                      const struct user *user, const struct reservation *scope,
                                      struct arena *arena);
