/* A request for a reservation: what it asks of the ledger, and booking it once it fits. */
#pragma once

#include "daemon/ledger/placement.h"

struct request {
    const struct reserve_request *asked;
    const struct user *caller;
    const struct user *owner;
    const struct member *member; /* what decides the caller's job; valid only as it is submitted */
    struct arena *arena;         /* lasts as long as the request */
    void *context;
    /* The calling process, for a reservation that lasts as long as it does; or nullptr and why. */
    struct process *(*find_maker)(struct request *request, struct fault *fault);
    /* Called once, with a reservation or else a fault. It may free the request. */
    void (*on_end)(struct request *request, const struct reservation *reservation,
                   const struct fault *fault);

    /* The rest is the ledger's. */
    struct demand demand;
    const char *key;
    char id[ID_SIZE];
    char parent_id[ID_SIZE];
    bool stays_out; /* the maker is inside a job, and reserves beside it for another user */
    uint64_t placed_in_table;
    uint64_t arrived_ms;
    struct request *prev, *next; /* while it waits */
};

/* Checks the parameters, which needs no `owner` yet. */
bool request_is_valid(const struct ledger *ledger, const struct request *request,
                      struct fault *fault);

/* Finds the reservation that it is to come out of, if any. */
bool request_find_parent(struct ledger *ledger, struct request *request, struct fault *fault);

/* Brings the demand up to date: devices and reservations come and go while a request waits. */
bool request_revise(const struct ledger *ledger, struct request *request, struct fault *fault);

/* Whether asking again would have made just this reservation. If not, a Conflict. */
bool request_matches(const struct request *request, const struct reservation *reservation,
                     struct fault *fault);

/* After admission_secure(). It is stored, or else taken back. */
struct reservation *request_book(struct ledger *ledger, struct request *request,
                                 struct fault *fault);
