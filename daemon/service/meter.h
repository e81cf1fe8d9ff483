/* Puts use into the ledger: the sampler's figures, the host's, and what jobs have charged. */
#pragma once

#include "daemon/service/state.h"

void meter_start(struct service *service);

/*
 * These two return true if the call must wait, to be resumed after a sample; it waits only once. A
 * nullptr device stands for all. Grants need a fresh sample, which began after the call arrived,
 * and queries a recent one.
 */
bool meter_awaits_fresh(struct service *service, struct call *call, const struct device *device);
bool meter_awaits_recent(struct service *service, struct call *call, const struct device *device);

/* Resumes the call after a round of sampling that begins after now. */
void meter_await(struct service *service, struct call *call);

bool meter_is_recent(const struct service *service, const struct device *device);

/* Makes the figures that need no sampler recent. */
void meter_read_charges(struct service *service);

void meter_sample_for_waiters(struct service *service);

/* Use has probably just changed, so no measurement counts as recent. */
void meter_outdate(struct service *service);
