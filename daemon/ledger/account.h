/*
 * The books of one device: what is promised, what is measured, and so what is available. Every sum
 * is kept up as it changes, so that no operation's cost grows with the number of reservations.
 */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/devices/table.h"

/* What grants are taken from: a device, or a grant on it. */
struct pool {
    uint64_t promised; /* the sizes of the grants in it */
    uint64_t endless;  /* the part of that which will not come back by itself */
    /* Set aside for earlier waiters, during the pass over the queue that has this number. */
    uint64_t earmarked;
    uint64_t pass;
};

/* One user's top-level grants on one device. */
struct holding {
    uint64_t uid;
    uint64_t promised;
    uint64_t reserved;
    size_t n_grants;
    UT_hash_handle hh;
};

/* A reservation's part on one device. */
struct grant {
    struct account *account;
    struct grant *parent;    /* NULL at the top level, */
    struct holding *holding; /* where it has this instead */
    struct pool pool;
    uint64_t size;
    uint64_t used;     /* by its own processes and those of nested reservations */
    uint64_t own_used; /* by its own alone */
    bool endless;
    struct grant *next; /* in its reservation */
    struct grant *measured_prev, *measured_next;
};

struct measurement {
    const char *source; /* NULL until the first one */
    bool failed;
    uint64_t taken_ms;
    uint64_t free;
    uint64_t listed; /* the use of every process that the source lists */
    bool computing;
};

struct account {
    char *id;
    char *address;               /* where it last was, if it is a whole card with a PCI address */
    const struct device *device; /* NULL while the device is absent */
    struct pool pool;
    uint64_t reserved;   /* the sum of max(size, used) */
    uint64_t attributed; /* the sum of used */
    struct holding *holdings;
    struct grant *measured; /* the shares whose use is not 0 */
    struct measurement measurement;
    bool verifying; /* a proof is filling the device */
    UT_hash_handle hh;
};

void account_note_address(struct account *account, const char *address);

/* `share` has its size, parent and endless set, and no use. */
void account_enter(struct account *account, struct grant *share, uint64_t uid);
void account_leave(struct grant *share);
void share_resize(struct grant *share, uint64_t size);

/* A measurement starts by forgetting the last, and then adds each process's use. */
void account_forget_use(struct account *account);
void share_add_use(struct grant *share, uint64_t bytes);

/* What a share has neither passed on to nested reservations nor used itself. */
uint64_t share_unspent(const struct grant *share);

/* Zeroed if the user has nothing there. */
struct holding account_holding(const struct account *account, uint64_t uid);

/* Use that belongs to no reservation. Unknown if nothing measures it, or the source failed. */
maybe_u64 account_other_use(const struct account *account);
