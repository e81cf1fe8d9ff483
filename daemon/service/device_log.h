/* Logs what is new about the devices, and nothing that was already said. */
#pragma once

#include "daemon/devices/history.h"

/* `old` is nullptr for the first table. */
void device_log_table(const struct table *old, const struct table *table);

/* The device has a driver version that it did not have before. */
void device_log_driver(const struct device *device, const struct driver_record *record,
                       bool voids_proof);
