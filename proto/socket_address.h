/* The address of a Unix socket. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "proto/basics.h"

/* False if the path is too long for a socket. */
static inline bool socket_address(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return memccpy(address->sun_path, path, '\0', sizeof(address->sun_path));
}
