/* Watches the processes that hold reservations, through pidfds, and finds their descendants. */
#pragma once

#include "daemon/ledger/holders.h"
#include "daemon/server/peer.h"

struct processes {
    struct ledger *ledger;
    int epoll; /* of every holder's pidfd; readable when one has died */
};

bool processes_open(struct processes *processes, struct ledger *ledger, struct fault *fault);

/* The holder for the process that connected; see holders_add. NULL if it cannot be watched. */
struct holder *processes_hold_peer(struct processes *processes, const struct peer *peer,
                                   struct fault *fault);

/* Makes a peer of that process, if it is the peer's or an ancestor, and wholly of the same user. */
bool peer_of_ancestor(const struct peer *peer, uint64_t pid, struct peer *ancestor);

/* Whether the process that has the peer's pid now is old enough to be the one that connected. */
bool peer_keeps_its_pid(const struct peer *peer);

/* The holder for a stored process. NULL with errno ESRCH if it has died, or its pid is another's.
 */
struct holder *processes_hold_again(struct processes *processes, struct process stored);

/* For the ledger's on_holder_end. */
void processes_forget(struct processes *processes, struct holder *holder);

/* Tells the ledger of every holder that has died. Returns whether there was one. */
bool processes_reap(struct processes *processes);

/* Steps through a process and its ancestors. Start with the pid alone set. */
struct ancestry {
    uint64_t pid;
    unsigned steps;
};

/* The next of them that is a holder, or NULL. */
struct holder *ancestry_next(struct ancestry *ancestry, const struct ledger *ledger);
