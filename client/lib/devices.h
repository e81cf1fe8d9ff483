/* Which of the daemon's devices this process sees, and which one a driver's handle stands for. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

struct _cl_device_id;

/* By id, alias, UUID or address. nullptr if there is none, or if a card's slices share the address.
 */
const struct device_info *devices_find(const struct devices_reply *table, const char *name);

/* nullptr if no driver of the device has that platform. */
const struct driver *device_driver(const struct device_info *device, const char *platform);

/*
 * The ids of the devices that this process can use, by their device files and the *_VISIBLE_DEVICES
 * variables. The caller frees `ids->items`; the strings are the table's. False: no memory.
 */
bool devices_visible(const struct devices_reply *table, string_list *ids);

/*
 * The inverse: sets the variables that make these devices, in this order, the only ones that
 * NVIDIA's, AMD's and Intel's drivers show. PoCL and Mesa have no such variable.
 */
bool devices_show_only(const struct devices_reply *table, string_list ids, struct fault *fault);

/* The device behind an OpenCL handle, and the driver that made the handle. nullptr if unknown. */
const struct device_info *devices_find_opencl(const struct devices_reply *table,
                                              struct _cl_device_id *handle,
                                              const struct driver **driver);

bool ids_contain(string_list ids, const char *id);
