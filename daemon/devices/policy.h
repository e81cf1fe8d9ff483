/* Which rules hold for a device, and what they allow one user. */
#pragma once

#include "daemon/devices/table.h"

/* Kept free on a card that drives a display, when heap_size is auto. */
#define DISPLAY_RESERVE (256 * MIB)

struct policy {
    struct settings settings; /* the ones that won, with their origins */
    uint64_t heap_size;
    uint64_t alloc_share;
    bool narrow;   /* pointer_mode = 32 */
    maybe_u64 cap; /* on all that the user holds on the device */
};

/* Ignores the rule's users and groups. */
bool rule_matches_device(const struct rule *rule, const struct device *device);

/* Sets the device's settings, rules and reachable host memory. */
void policy_apply(struct device *device, struct rulebook *rulebook, const struct host *host,
                  struct arena *arena);

/* With no user, the policy for everyone. */
struct policy policy_for(const struct device *device, const struct user *user);
