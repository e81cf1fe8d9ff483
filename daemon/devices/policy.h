/* Which rules hold for a card, and what they allow one person. */
#pragma once

#include "daemon/devices/table.h"

/* Kept free on a card that drives a display, when heap_size is auto. */
#define DISPLAY_RESERVE (256 * MIB)

struct policy {
    struct settings settings; /* the ones that won, with their origins */
    uint64_t heap_size;
    uint64_t alloc_share;
    bool narrow;   /* pointer_mode = 32 */
    maybe_u64 cap; /* on all that the person holds on the card */
};

/* Leaves the rule's users and groups aside. */
bool rule_matches_card(const struct rule *rule, const struct card *card);

/* Sets the card's settings, rules and reachable host memory. */
void policy_apply(struct card *card, struct rulebook *rulebook, const struct host *host,
                  struct arena *arena);

/* With no person, the policy for everyone. */
struct policy policy_for(const struct card *card, const struct person *person);
