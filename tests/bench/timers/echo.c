/*
 * echo SOCKET REPLY
 *
 * The least that a server can do: it answers whatever it reads with REPLY and a NUL.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/timers/sockets.h"
#include "tests/bench/timers/timing.h"

static void answer(int fd, const char *reply, size_t size)
{
    char request[4096];

    if (read(fd, request, sizeof(request)) > 0)
        socket_send(fd, reply, size);
    else
        close(fd);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: echo SOCKET REPLY");

    size_t size = strlen(argv[2]) + 1;
    int listener = socket_listen(argv[1]);
    int epoll = epoll_create1(0);
    struct epoll_event events[1024];

    socket_watch(epoll, listener, (size_t)listener);
    for (;;) {
        int count = epoll_wait(epoll, events, COUNT_OF(events), -1);

        for (int i = 0; i < count; i++) {
            int fd = (int)events[i].data.u64;

            if (fd == listener) {
                fd = accept(listener, nullptr, nullptr);
                socket_watch(epoll, fd, (size_t)fd);
            } else {
                answer(fd, argv[2], size);
            }
        }
    }
}
