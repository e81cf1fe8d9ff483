/*
 * Decides whether a request for memory fits. The queue is judged oldest first in one pass, in which
 * a request that must wait earmarks its size, so that later ones cannot starve it.
 */
#pragma once

#include "daemon/ledger/ledger.h"

typedef LIST_OF(struct account *) account_list;

struct demand {
    const struct user *owner;
    uint64_t size;
    account_list accounts;
    bool any_one;  /* the emptiest of the accounts will do; otherwise it needs them all */
    bool take_all; /* the size is only the least */
    const struct lease *parent;
    const struct lease *growing; /* for a resize: what it has already counts toward the size */
};

enum judgement {
    JUDGED_FITS,
    JUDGED_NOT_NOW,
    JUDGED_NEVER
};

/* Unless it fits, `fault`, if not NULL, says why. For any_one, `*chosen` is set when it fits. */
enum judgement admission_judge(const struct ledger *ledger, const struct demand *demand,
                               uint64_t pass, struct account **chosen, struct fault *fault);

/* For a demand that goes on waiting. One that no release could satisfy earmarks nothing. */
void admission_earmark(const struct ledger *ledger, const struct demand *demand, uint64_t pass);

/* Books a demand that was just judged to fit into its new, empty reservation. */
void admission_grant(const struct ledger *ledger, const struct demand *demand, uint64_t pass,
                     struct account *chosen, struct lease *lease);
