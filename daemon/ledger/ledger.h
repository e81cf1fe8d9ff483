/* Every reservation, and the processes that keep them alive. Time is an argument. */
#pragma once

#include "daemon/devices/policy.h"
#include "daemon/ledger/account.h"
#include "daemon/ledger/quota.h"

#define LEASE_ID_SIZE 17
#define LEASE_MOST_DEPTH 8

enum api {
    API_OPENCL,
    API_CUDA,
    N_APIS
};

extern const char *const api_names[N_APIS];

/* A reservation in the books; `struct reservation` is what clients are told about one. */
struct lease {
    char id[LEASE_ID_SIZE];
    uint64_t serial; /* rises, so a parent's is below its children's */
    char *name;
    char *token;
    char *key; /* the owner with the name, or else with the token */
    struct user owner;
    maybe_u64 expires_ms;
    bool elastic;
    bool enforced[N_APIS];
    struct grant *shares;

    struct lease *parent;
    struct lease *children, *prev, *next;
    size_t n_unnamed_children;

    struct hold *holds;
    size_t n_holds;
    size_t n_joined;
    struct holder *maker; /* while that process lives */

    struct job *job; /* its files, once enforcement has attached */
    UT_hash_handle by_id, by_key;
};

/* Ties a process to a reservation. */
struct hold {
    struct holder *holder;
    struct lease *lease;
    bool joined; /* it went inside; otherwise it only owns or uses the reservation */
    struct hold *holder_prev, *holder_next;
    struct hold *lease_prev, *lease_next;
};

/* A living process that has holds. */
struct holder {
    uint64_t pid;
    uint64_t started; /* with the pid, this names one process for the whole boot */
    uint64_t uid;
    int pidfd;
    struct hold *joined;
    struct hold *owned;
    const struct lease *known_home; /* NULL once a change to its holds may have moved it */
    UT_hash_handle hh;
};

struct ledger {
    struct quota *quota;
    struct account *accounts;
    struct lease *leases; /* oldest first */
    struct lease *leases_by_key;
    void *leases_by_expiry;
    struct holder *holders;
    uint64_t earliest_start; /* none of them started before this */
    size_t n_joined;         /* holds of that kind, elastic reservations aside */
    uint64_t last_serial;
    maybe_u64 host_available; /* for devices that live in host memory */

    /* Called just before the thing is freed. */
    void (*on_lease_end)(void *context, struct lease *lease);
    void (*on_holder_end)(void *context, struct holder *holder);
    void *context;
};

struct lease_terms {
    const char *id;
    const char *name;
    const char *token;
    struct user owner;
    maybe_u64 expires_ms;
    struct lease *parent;
    bool elastic;
};

/* Frees everything without ending it: no callback is called. */
void ledger_clear(struct ledger *ledger);

/* Points accounts and cards at each other. A device that is gone keeps its account. */
void ledger_bind(struct ledger *ledger, struct table *table);

/* Opens one if there is none. */
struct account *ledger_account(struct ledger *ledger, const char *device);

/* These book what admission has allowed; they check nothing. */
struct lease *ledger_add(struct ledger *ledger, const struct lease_terms *terms);
void lease_add_share(struct lease *lease, struct account *account, uint64_t size);

struct lease *ledger_find(const struct ledger *ledger, const char *id);

/* By the name, or if that is NULL by the token. */
struct lease *ledger_find_own(const struct ledger *ledger, uint64_t uid, const char *name,
                              const char *token);

struct grant *lease_share(const struct lease *lease, const struct account *account);

/* 1 at the top level. */
size_t lease_depth(const struct lease *lease);

/* Ends it with its children, and its parent too if only this kept that alive. */
void ledger_end(struct ledger *ledger, struct lease *lease);

/* Ends it if it has no name, and no process or child keeps it alive. */
void ledger_end_if_abandoned(struct ledger *ledger, struct lease *lease);

maybe_u64 ledger_next_expiry(const struct ledger *ledger);

/* Ends those whose time has come. */
void ledger_expire(struct ledger *ledger, uint64_t now_ms);
