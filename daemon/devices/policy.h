/* Which rules hold for a card, and what they allow one user. */
#pragma once

#include "daemon/devices/table.h"

/* Kept free on a card that drives a display, when heap_size is auto. */
#define DISPLAY_RESERVE (256 * MIB)

struct policy {
    struct settings settings; /* the ones that won, with their origins */
    uint64_t heap_size;
    uint64_t alloc_share;
    bool narrow;   /* pointer_mode = 32 */
    maybe_u64 cap; /* on all that the user holds on the card */
};

/* Leaves the rule's users and groups aside. */
bool rule_matches_device(const struct rule *rule, const struct device *device);

/* Sets the card's settings, rules and reachable host memory. */
void policy_apply(struct device *device, struct rulebook *rulebook, const struct host *host,
                  struct arena *arena);

/* With no user, the policy for everyone. */
struct policy policy_for(const struct device *device, const struct user *user);
