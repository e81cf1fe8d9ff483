/* Watches the members of jobs through pidfds, and reads what /proc says about processes. */
#pragma once

#include "daemon/ledger/job.h"
#include "daemon/server/peer.h"

struct processes {
    struct ledger *ledger;
    int epoll; /* of every member's pidfd; readable when one has died */
};

bool processes_open(struct processes *processes, struct ledger *ledger, struct fault *fault);

/* The process that connected; see process_add(). nullptr if it cannot be watched. */
struct process *processes_watch_peer(struct processes *processes, const struct peer *peer,
                                     struct fault *fault);

/* A stored process. nullptr with errno ESRCH if it has died, or its pid is another's. */
struct process *processes_watch_again(struct processes *processes, struct process stored);

void processes_forget(struct processes *processes, struct process *watched);

/* Tells the ledger of every member that has died. Returns whether there was one. */
bool processes_reap(struct processes *processes);

/* Makes a peer of that process, if it is the peer's or an ancestor, and wholly of the same user. */
bool peer_of_ancestor(const struct peer *peer, uint64_t pid, struct peer *ancestor);

/* Whether the process that has the peer's pid now is old enough to be the one that connected. */
bool peer_keeps_its_pid(const struct peer *peer);

/* See ledger_io.parent_of. */
uint64_t process_parent(uint64_t pid, uint64_t started);
