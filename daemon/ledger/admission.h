/* Decides whether a demand for memory fits, and makes sure of it where jobs have slack. */
#pragma once

#include "daemon/ledger/capacity.h"

typedef LIST_OF(struct books *) books_list;

struct demand {
    struct taker taker;
    uint64_t size;
    books_list devices;
    bool any_one;  /* the emptiest of the devices will do; otherwise it needs them all */
    bool take_all; /* the size is only the least */
    const struct reservation *growing; /* for a resize: what it has counts toward the size */
    const struct account *borrower;    /* its own slack is at hand */
};

enum judgement {
    JUDGED_FITS,
    JUDGED_NOT_NOW,
    JUDGED_NEVER
};

/* By the charges as last read. Unless it fits, `fault`, if not nullptr, says why. */
enum judgement admission_judge(const struct ledger *ledger, const struct demand *demand,
                               struct fault *fault);

/* Whether it fits whatever jobs have charged since. */
bool admission_is_sure(const struct ledger *ledger, const struct demand *demand);

/* Reads the charges on which the judgement depends. */
void admission_read_charges(const struct ledger *ledger, const struct demand *demand);

/*
 * Takes back what slack it needs to. If it then fits, the demand lists just the devices that it
 * gets, and must be booked before limits are next published.
 */
bool admission_secure(struct ledger *ledger, struct demand *demand);

/* For a waiter. It holds others up only once later arrivals are all that stands in its way. */
void admission_set_aside(const struct ledger *ledger, const struct demand *demand);

/* Leaves the jobs that draw on the device's pool with no slack, once limits are published. */
void books_take_back_slack(struct books *books);
