/* Which of the daemon's devices this process sees, and which one a driver's handle stands for. */
#pragma once

#include "proto/methods.h"

struct _cl_device_id;

/*
 * The ids of the devices that this process can use, by their device files and the *_VISIBLE_DEVICES
 * variables. The caller frees `ids->items`; the strings are the table's. False: no memory.
 */
bool devices_visible(const struct devices_reply *table, string_list *ids);

/* The device behind an OpenCL handle, and the driver that made the handle. NULL if unknown. */
const struct device *devices_find_opencl(const struct devices_reply *table,
                                         struct _cl_device_id *handle,
                                         const struct driver **driver);
