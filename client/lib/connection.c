#include "client/lib/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <json.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/message.h"
#include "proto/socket_address.h"

#define BUFFER_FIRST (4 * KIB)
#define BUFFER_KEPT (64 * KIB)
/* Room for 100,000 reservations, each with a long name and many devices. */
#define REPLY_MOST (256 * MIB)

/* A socket's timeout is left as it is when it is this close to the one wanted. */
#define TIMEOUT_SLACK_MS 10
/* Longer waits are made of several, so that the seconds fit any time_t. */
#define TIMEOUT_MOST_MS (UINT64_C(24) * 60 * 60 * 1000)

struct connection {
    int fd;
    pid_t owner;
    dev_t device; /* these two tell the socket from a later file with the same number */
    ino_t inode;
    uint64_t send_timeout_ms, receive_timeout_ms; /* as set on the socket; 0 if not yet */

    char *buffer;
    size_t size, filled;
    size_t start;    /* where the next reply begins */
    size_t searched; /* there is no end of a reply between start and here */
    struct raw_reply next;
};

/*
 * Bounds the next blocking call by the deadline, and returns the flags for it. The socket's own
 * timeout does that with no system call, where poll would add one to every query.
 */
static int bound_wait(int fd, int option, uint64_t *current_ms, uint64_t deadline)
{
    uint64_t left = min_u64(deadline_left(deadline), TIMEOUT_MOST_MS);
    struct timeval timeout = {(time_t)(left / 1000), (suseconds_t)(left % 1000 * 1000)};

    if (left == 0)
        return MSG_DONTWAIT;
    if (*current_ms > 0 &&
        max_u64(left, *current_ms) - min_u64(left, *current_ms) <= TIMEOUT_SLACK_MS)
        return 0;
    *current_ms = left;
    setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
    return 0;
}

static int bound_send(struct connection *connection, uint64_t deadline)
{
    return bound_wait(connection->fd, SO_SNDTIMEO, &connection->send_timeout_ms, deadline);
}

static bool was_cut_short(void)
{
    return errno == EINTR || errno == EAGAIN;
}

static bool fail_timed_out(struct fault *fault)
{
    return fail(fault, FAULT_TIMED_OUT, "gpumemd did not answer in time");
}

static bool fail_lost(struct fault *fault)
{
    return fail(fault, FAULT_NO_DAEMON, "gpumemd closed the connection");
}

/* A program may write to its standard streams though they are closed. Returns -1 on failure. */
static int clear_of_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static bool connect_to(struct connection *connection, const char *path, uint64_t deadline,
                       struct fault *fault)
{
    struct sockaddr_un address;

    if (!socket_address(path, &address))
        return fail(fault, FAULT_NO_DAEMON, "a socket's path has at most %zu bytes, unlike %s",
                    sizeof(address.sun_path) - 1, path);

    /* It waits, as a send does, while the daemon's backlog is full. */
    while (bound_send(connection, deadline) != MSG_DONTWAIT) {
        if (connect(connection->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
            return true;
        if (!was_cut_short())
            return fail(fault, FAULT_NO_DAEMON, "cannot reach gpumemd at %s: %s", path,
                        strerror(errno));
    }
    return fail_timed_out(fault);
}

struct connection *connection_open(const char *path, uint64_t deadline, struct fault *fault)
{
    struct stat status;
    struct connection opened = {
        .fd = clear_of_streams(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), .owner = getpid()};

    if (opened.fd < 0 || fstat(opened.fd, &status) < 0) {
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot open a socket: %s", strerror(errno));
    } else if (connect_to(&opened, path, deadline, fault)) {
        struct connection *connection = malloc(sizeof(*connection));

        opened.device = status.st_dev;
        opened.inode = status.st_ino;
        if (connection)
            return memcpy(connection, &opened, sizeof(opened));
        fail_no_memory(fault);
    }
    if (opened.fd >= 0)
        close(opened.fd);
    return nullptr;
}

static bool holds_socket(const struct connection *connection)
{
    struct stat status;

    return fstat(connection->fd, &status) == 0 && status.st_dev == connection->device &&
           status.st_ino == connection->inode;
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    if (holds_socket(connection))
        close(connection->fd);
    raw_reply_free(&connection->next);
    free(connection->buffer);
    free(connection);
}

bool connection_is_ours(const struct connection *connection)
{
    return connection->owner == getpid() && holds_socket(connection);
}

int connection_fd(const struct connection *connection)
{
    return connection->fd;
}

static bool send_all(struct connection *connection, const char *bytes, size_t count,
                     uint64_t deadline, struct fault *fault)
{
    /* There is nearly always room, so the first try sets no timeout. */
    for (int flags = MSG_DONTWAIT;; flags = bound_send(connection, deadline)) {
        ssize_t sent = send(connection->fd, bytes, count, flags | MSG_NOSIGNAL);

        if (sent < 0 && !was_cut_short())
            return fail_lost(fault);
        if (sent > 0) {
            bytes += sent;
            count -= (size_t)sent;
        }
        if (count == 0)
            return true;
        if (deadline_left(deadline) == 0)
            return fail_timed_out(fault);
    }
}

bool connection_send(struct connection *connection, const struct method *method,
                     const void *request, bool more, uint64_t deadline, struct fault *fault)
{
    size_t length;
    struct json_object *message = message_new_call(method, request, more);
    const char *text = message_print(message, &length);
    bool sent =
        text ? send_all(connection, text, length + 1, deadline, fault) : fail_no_memory(fault);

    json_object_put(message);
    return sent;
}

static bool make_room(struct connection *connection, struct fault *fault)
{
    if (connection->start > 0) {
        connection->filled -= connection->start;
        connection->searched -= connection->start;
        memmove(connection->buffer, connection->buffer + connection->start, connection->filled);
        connection->start = 0;
    }
    if (connection->filled < connection->size)
        return true;
    if (connection->size >= REPLY_MOST)
        return fail(fault, FAULT_BAD_REPLY, "the daemon's reply has no end");

    size_t size = (size_t)max_u64(connection->size * 2, BUFFER_FIRST);
    char *buffer = realloc(connection->buffer, size);
    if (!buffer)
        return fail_no_memory(fault);
    connection->buffer = buffer;
    connection->size = size;
    return true;
}

static void keep_descriptors(struct raw_reply *raw, struct msghdr *message)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(message);

    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    raw_reply_free(raw);
    raw->n_fds = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(raw->fds, CMSG_DATA(header), raw->n_fds * sizeof(int));
    for (size_t i = 0; i < raw->n_fds; i++)
        raw->fds[i] = clear_of_streams(raw->fds[i]);
}

static bool read_more(struct connection *connection, uint64_t deadline, struct fault *fault)
{
    /* The kernel closes any descriptors that this has no room for. */
    alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(connection->next.fds))];
    struct iovec room = {connection->buffer + connection->filled,
                         connection->size - connection->filled};
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    int flags = bound_wait(connection->fd, SO_RCVTIMEO, &connection->receive_timeout_ms, deadline);
    ssize_t count = recvmsg(connection->fd, &message, flags | MSG_CMSG_CLOEXEC);

    if (count < 0 && was_cut_short())
        return flags != MSG_DONTWAIT || fail_timed_out(fault);
    if (count <= 0)
        return fail_lost(fault);
    keep_descriptors(&connection->next, &message);
    connection->filled += (size_t)count;
    return true;
}

/* Moves `searched` past the end of the next reply, if all of it has come. */
static bool find_end(struct connection *connection)
{
    size_t count = connection->filled - connection->searched;
    char *end =
        count > 0 ? memchr(connection->buffer + connection->searched, '\0', count) : nullptr;

    connection->searched = end ? (size_t)(end - connection->buffer) + 1 : connection->filled;
    return end;
}

static void drop_reply(struct connection *connection)
{
    connection->start = connection->searched;
    if (connection->start < connection->filled || connection->size <= BUFFER_KEPT)
        return;
    free(connection->buffer);
    connection->buffer = nullptr;
    connection->size = connection->filled = connection->start = connection->searched = 0;
}

bool connection_receive(struct connection *connection, const struct method *method, void *reply,
                        struct raw_reply *raw, uint64_t deadline, struct fault *fault)
{
    *raw = (struct raw_reply){};
    while (!find_end(connection))
        if (!make_room(connection, fault) || !read_more(connection, deadline, fault))
            return false;

    *raw = connection->next;
    connection->next = (struct raw_reply){};
    bool decoded =
        raw_reply_decode(raw, connection->buffer + connection->start,
                         connection->searched - connection->start - 1, method->reply, reply, fault);
    drop_reply(connection);
    if (!decoded)
        raw_reply_free(raw);
    return decoded;
}
