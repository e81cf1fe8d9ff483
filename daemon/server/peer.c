#include "daemon/server/peer.h"

#include <errno.h>
#include <sys/socket.h>
#include <time.h>

bool peer_identify(int socket, struct peer *peer, struct fault *fault)
{
    struct ucred credentials;
    gid_t groups[GROUPS_MOST];
    socklen_t credentials_size = sizeof(credentials);
    socklen_t groups_size = sizeof(groups);
    struct timespec now;

    /* The kernel's list, so no directory server is asked. */
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &credentials_size) < 0 ||
        getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_size) < 0)
        return errno == ERANGE ? fail_limit(fault, "groups", "the caller is in more than %d groups",
                                            GROUPS_MOST)
                               : fail(fault, FAULT_SYSTEM_FAILURE, "cannot tell who is calling: %s",
                                      strerror(errno));

    int_list ids = {.count = groups_size / sizeof(gid_t) + 1};
    ids.items = xcalloc(ids.count, sizeof(*ids.items));
    ids.items[0] = credentials.gid;
    for (size_t i = 1; i < ids.count; i++)
        ids.items[i] = groups[i - 1];

    clock_gettime(CLOCK_BOOTTIME, &now);
    *peer = (struct peer){
        .user = {credentials.uid, ids},
        .pid = (uint64_t)credentials.pid,
        .socket = socket,
        .accepted_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
    };
    return true;
}
