/* Bare Unix sockets. Any failure ends the program. */
#pragma once

#include <stddef.h>

int socket_connect(const char *path);
int socket_listen(const char *path);
void socket_send(int fd, const char *bytes, size_t count);

/* Adds `fd` to the epoll set, for reading. */
void socket_watch(int epoll, int fd, size_t tag);
