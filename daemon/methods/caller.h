/* What several methods need to know about the caller. */
#pragma once

#include "daemon/devices/limits.h"
#include "daemon/ledger/placement.h"
#include "daemon/service/state.h"

/* What decides the job that the peer is in; or nullptr. */
const struct member *peer_member(const struct service *service, const struct peer *peer);

static inline const struct job *peer_job(const struct service *service, const struct peer *peer)
{
    const struct member *member = peer_member(service, peer);

    return member ? member->job : nullptr;
}

/*
 * Makes the peer a member of the job that `id` names, or with nullptr of the job that it is in, or
 * else of a new one. With `nested_will_do`, a peer that is inside that job stays where it is.
 * Returns the job that it joined, or nullptr.
 */
struct job *peer_join(struct service *service, const struct peer *peer, const char *id,
                      bool nested_will_do, struct fault *fault);

/* The environment for the caller's process, and what its drivers will make of that. */
struct caller_setup {
    struct environment environment;
    struct program program;
};

bool caller_setup(const struct service *service, struct call *call,
                  const struct limits_request *request, struct caller_setup *setup,
                  struct fault *fault);

/* Parks a call that asks for memory, and returns true, until it can be decided. */
bool call_awaits_admission(struct service *service, struct call *call, const struct device *device);
