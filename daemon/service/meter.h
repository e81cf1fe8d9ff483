/* Puts measured use into the ledger: the sampler's for GPUs, and the jobs' own count elsewhere. */
#pragma once

#include "daemon/service/service.h"

void meter_start(struct service *service);

/* Makes the figures that need no sampler fresh. */
void meter_read_host(struct service *service);

/* Whether the sampled figures of that card, or with NULL of every card, are fresh enough to tell.
 */
bool meter_is_fresh(const struct service *service, const struct device *device);

/* Resumes the call after a round of sampling that begins after now. */
void meter_await(struct service *service, struct call *call, void (*resume)(struct call *call));

/* Use has probably just changed, so no figure counts as fresh. */
void meter_outdate(struct service *service);
