/* The listening socket: systemd's, or else one of our own. */
#pragma once

#include <sys/un.h>

#include "proto/fault.h"

/* Returns the descriptor, or -1. `*own` says that the caller should unlink `path` at the end. */
int listener_open(const char *path, bool *own, struct fault *fault);

/* False if the path is too long for a socket, where libuv would cut it short. */
bool socket_address(const char *path, struct sockaddr_un *address);
