/*
 * Which devices a driver shows this process, and in what order: those whose files it can open,
 * narrowed by the driver's own variables.
 */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

/* Families of drivers that obey the same variables. */
enum vendor_rule {
    RULE_NVIDIA,     /* CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER */
    RULE_ROCR,       /* ROCR_VISIBLE_DEVICES, then GPU_DEVICE_ORDINAL */
    RULE_AMD_LEGACY, /* GPU_DEVICE_ORDINAL */
    RULE_INTEL,      /* ZE_AFFINITY_MASK */
    RULE_NONE,
};

struct ranked_device {
    const struct device_info *device;
    uint64_t ordinal;
};

/* The caller provides `items`, with room for every device of the table. */
typedef LIST_OF(struct ranked_device) device_order;

enum vendor_rule rule_of(const struct driver *driver);

/* Whether one of the device's drivers follows the rule. */
bool rule_covers(enum vendor_rule rule, const struct device_info *device);

/* Whether this process may open the device's files. It opens none, which would wake the card. */
bool device_is_accessible(const struct device_info *device);

/* Sorts the devices by their ordinals. */
void order_sort(device_order *listed);

/* The accessible devices under a rule, in the order in which its variables count them. */
void order_gather(device_order *listed, const struct devices_reply *table, enum vendor_rule rule);

/* Keeps those that the rule's variables select, in the order that they select them. */
void order_narrow(device_order *listed, enum vendor_rule rule);

/* The inverse: sets the rule's variables so that they select the devices with these ids alone. */
bool order_select(const device_order *listed, enum vendor_rule rule, string_list ids,
                  struct fault *fault);

/* The device's index in the list, or the list's count if it is not there. */
size_t order_place(const device_order *listed, const char *id);
