/*
 * socket SOCKET CLIENTS STEPS REQUEST...
 *
 * Each client sends the requests in turn, and waits for each reply. STEPS of them are one repeat.
 * With no CLIENTS, each repeat has a new connection. A request is sent with a NUL, unless it ends
 * a line. A reply is whole once a NUL has come.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/bench/timers/sockets.h"
#include "tests/bench/timers/timing.h"

struct client {
    int fd;
    size_t sent;
    uint64_t began_ns;
};

static const char *path;
static size_t n_steps;
static LIST_OF(char *) requests;
static struct client only;

static void send_next(struct client *client)
{
    const char *request = requests.items[client->sent++ % requests.count];
    size_t length = strlen(request);

    socket_send(client->fd, request, length + (request[length - 1] != '\n'));
}

/* Returns whether the reply is whole. */
static bool receive(const struct client *client)
{
    static const char error[] = "{\"error\"";
    static char bytes[256 * KIB];
    ssize_t count = read(client->fd, bytes, sizeof(bytes));

    if (count <= 0)
        errx(EXIT_FAILURE, "the server hung up");
    if (memcmp(bytes, error, strlen(error)) == 0)
        errx(EXIT_FAILURE, "%.*s", (int)count, bytes);
    return memchr(bytes, '\0', (size_t)count);
}

static void converse(void)
{
    for (size_t i = 0; i < n_steps; i++) {
        send_next(&only);
        while (!receive(&only))
            continue;
    }
}

static void connect_only(void)
{
    only.fd = socket_connect(path);
}

static void visit(void)
{
    connect_only();
    converse();
    close(only.fd);
}

static void begin_repeat(struct client *client)
{
    client->began_ns = now_ns();
    send_next(client);
}

/* Returns whether the client is still busy. */
static bool advance(struct client *client)
{
    if (!receive(client))
        return true;
    if (client->sent % n_steps != 0)
        send_next(client);
    else if (burst_record(client->began_ns))
        begin_repeat(client);
    else
        return false;
    return true;
}

static void run_burst(int epoll, struct client *clients, size_t n_clients)
{
    struct epoll_event events[1024];

    for (size_t i = 0; i < n_clients; i++)
        begin_repeat(&clients[i]);
    for (size_t busy = n_clients; busy > 0;) {
        int count = epoll_wait(epoll, events, COUNT_OF(events), -1);

        for (int i = 0; i < count; i++)
            busy -= !advance(&clients[events[i].data.u64]);
    }
    burst_end();
}

static void time_crowd(size_t n_clients)
{
    struct client *clients = calloc(n_clients, sizeof(*clients));
    int epoll = epoll_create1(0);

    if (!clients)
        err(EXIT_FAILURE, "%zu clients", n_clients);
    for (size_t i = 0; i < n_clients; i++) {
        clients[i].fd = socket_connect(path);
        socket_watch(epoll, clients[i].fd, i);
    }
    while (burst_begin())
        run_burst(epoll, clients, n_clients);
    free(clients);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(EXIT_FAILURE, "usage: socket SOCKET CLIENTS STEPS REQUEST...");

    size_t n_clients = parse_count(argv[2]);

    path = argv[1];
    n_steps = max_u64(parse_count(argv[3]), 1);
    requests.items = argv + 4;
    requests.count = (size_t)argc - 4;
    if (n_clients == 0)
        time_work(&(struct work){.timed = visit}, 1);
    else if (n_clients == 1)
        time_work(&(struct work){.timed = converse, .before_all = connect_only}, 1);
    else
        time_crowd(n_clients);
    return EXIT_SUCCESS;
}
