/* Who is at the other end of a connection, as the kernel reports it. */
#pragma once

#include "daemon/devices/policy.h"
#include "proto/fault.h"

#define GROUPS_MOST 1024

struct peer {
    struct user user;
    uint64_t pid;         /* 0 if it is outside the daemon's pid namespace */
    int socket;           /* -1 for a process that another process named in its call */
    uint64_t accepted_ns; /* on the boot clock */
};

/* The caller frees the user's groups. */
bool peer_identify(int socket, struct peer *peer, struct fault *fault);
