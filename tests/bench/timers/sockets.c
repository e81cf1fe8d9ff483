#include "tests/bench/timers/sockets.h"

#include <err.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "proto/socket_address.h"

int socket_connect(const char *path)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    if (fd < 0 || !socket_address(path, &address) ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        err(EXIT_FAILURE, "cannot connect to %s", path);
    return fd;
}

int socket_listen(const char *path)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    if (fd < 0 || !socket_address(path, &address) ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        err(EXIT_FAILURE, "cannot listen at %s", path);
    return fd;
}

void socket_send(int fd, const char *bytes, size_t count)
{
    if (send(fd, bytes, count, MSG_NOSIGNAL) != (ssize_t)count)
        err(EXIT_FAILURE, "cannot send");
}

void socket_watch(int epoll, int fd, size_t tag)
{
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = tag}}) < 0)
        err(EXIT_FAILURE, "cannot watch a socket");
}
