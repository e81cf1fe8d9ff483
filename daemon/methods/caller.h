/* What several methods need to know about the caller and what it names. */
#pragma once

#include "daemon/devices/environment.h"
#include "daemon/devices/limits.h"
#include "daemon/service/service.h"

bool caller_is_admin(const struct service *service, const struct call *call);

/* Nobody may tie up the memory of a card that they cannot open. An admin may place anything. */
bool caller_may_take(const struct service *service, const struct call *call,
                     const struct device *device);

/* With a NULL name, `*card` is NULL, which stands for all. */
bool find_device(const struct service *service, const char *name, const struct device **device,
                 struct fault *fault);

/* All for a null list. Unknown names are passed over: a client's list can be a moment old. */
device_list devices_named(const struct table *table, string_list names, struct arena *arena);

/* The reservation, if the caller owns it or is an admin. */
struct lease *caller_find_lease(const struct service *service, const struct call *call,
                                const char *id, struct fault *fault);

/* The reservation whose budget the caller lives on, through itself or an ancestor; or NULL. */
struct lease *caller_home(const struct service *service, const struct call *call);

/* The reservation that it or an ancestor joined, and that new ones nest in; or NULL. */
struct lease *caller_scope(const struct service *service, const struct call *call);

/* What the caller's reservation allows on the card; unknown if it is in none. */
maybe_u64 caller_ration(const struct service *service, const struct lease *home,
                        const struct device *device, bool *outside);

/* The environment for the caller's process, and what follows from it. */
struct caller_setup {
    struct environment environment;
    struct program program;
};

bool caller_setup(const struct service *service, struct call *call,
                  const struct limits_request *request, struct caller_setup *setup,
                  struct fault *fault);

void reply_with_lease(const struct service *service, struct call *call, const struct lease *lease);

/* The terms' id is left out: this draws one. NULL if the owner may have no more. */
struct lease *lease_open(struct service *service, struct lease_terms terms, struct fault *fault);

/* Gives the caller a hold. `*added` is the hold if it is new, so that it can be taken back. */
bool caller_hold(struct service *service, const struct call *call, struct lease *lease, bool joined,
                 struct hold **added, struct fault *fault);

/* The same, but a new hold is also stored, or else taken back. */
bool caller_hold_and_store(struct service *service, const struct call *call, struct lease *lease,
                           bool joined, struct hold **added, struct fault *fault);
