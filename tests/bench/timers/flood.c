/*
 * flood SOCKET REQUEST
 *
 * Keeps the socket full of that request, and reads the replies, until it is killed. It prints a
 * line when the first reply has come.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/timers/sockets.h"
#include "tests/bench/timers/timing.h"

static void *drain(void *fd)
{
    static char replies[256 * KIB];

    for (bool first = true; read(*(int *)fd, replies, sizeof(replies)) > 0; first = false)
        if (first)
            dprintf(STDOUT_FILENO, "flooding\n");
    errx(EXIT_FAILURE, "the server hung up");
}

int main(int argc, char **argv)
{
    static char batch[64 * KIB];
    size_t filled = 0;
    pthread_t reader;

    if (argc != 3)
        errx(EXIT_FAILURE, "usage: flood SOCKET REQUEST");
    for (size_t size = strlen(argv[2]) + 1; filled + size <= sizeof(batch); filled += size)
        memcpy(batch + filled, argv[2], size);

    int fd = socket_connect(argv[1]);
    if (pthread_create(&reader, nullptr, drain, &fd) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    for (;;)
        socket_send(fd, batch, filled);
}
