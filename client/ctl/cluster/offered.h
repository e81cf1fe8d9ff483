/* The devices that a scheduler may hand out on this node, with their capacity. */
#pragma once

#include "client/lib/client.h"

/* As long as a driver has by default to answer a probe. */
#define PROBE_WAIT_MS 30000

struct offered_device {
    const struct device_info *device;
    const struct capacity *capacity;
};

struct offered_devices {
    LIST_OF(struct offered_device) devices; /* CPU devices only on a machine with no other */
    uint64_t heap_size;
    /* Over the devices whose figure is known; unknown if there are devices, and none is. */
    maybe_u64 total_available;
    maybe_u64 most_available;
    const struct offered_device *emptiest;
    struct devices_reply table;
    struct capacity_reply capacities;
    struct raw_reply raws[2];
};

/* Whether it succeeds or not, `offered` is to be freed. */
bool offered_read(struct offered_devices *offered, struct client *client, struct fault *fault);
void offered_free(struct offered_devices *offered);
