#include "daemon/sources/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

#define START_SIZE 1024

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
#define STAT_NAME 2
#define STAT_PARENT 4
#define STAT_START_TIME 22

struct process_stat {
    uint64_t parent;
    maybe_u64 started;
};

static maybe_u64 stat_field(const char *text, int wanted)
{
    /* The name may hold anything, so counting starts at its last bracket. */
    const char *at = strrchr(text, ')');

    for (int field = STAT_NAME; at && field < wanted; field++)
        at = strchr(at + 1, ' ');
    return at ? known(strtoull(at, nullptr, 10)) : UNKNOWN;
}

/* The first thread's file: for the process's own, the kernel adds up all of its threads. */
static bool read_start_of(uint64_t pid, const char *name, char text[START_SIZE])
{
    snprintf(text, START_SIZE, "/proc/%" PRIu64 "/task/%" PRIu64 "/%s", pid, pid, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, START_SIZE - 1);
    close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return true;
}

/* Zeroed, with errno set, if it cannot be read. */
static struct process_stat read_stat(uint64_t pid)
{
    char text[START_SIZE];

    if (!read_start_of(pid, "stat", text))
        return (struct process_stat){};
    return (struct process_stat){stat_field(text, STAT_PARENT).value,
                                 stat_field(text, STAT_START_TIME)};
}

uint64_t process_parent(uint64_t pid, uint64_t started)
{
    struct process_stat stat = read_stat(pid);

    /* Its parent is older still. */
    return stat.started.value < started ? 0 : stat.parent;
}

bool processes_open(struct processes *processes, struct ledger *ledger, struct fault *fault)
{
    *processes = (struct processes){ledger, epoll_create1(EPOLL_CLOEXEC)};
    return processes->epoll >= 0 ||
           fail(fault, FAULT_SYSTEM_FAILURE, "cannot watch processes: %s", strerror(errno));
}

static int open_pidfd(uint64_t pid)
{
    return (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
}

static bool has_died(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}

/* Takes the pidfd, if the process started within that span of clock ticks. Sets errno if not. */
static struct process *watch(struct processes *processes, struct process process, uint64_t earliest,
                             uint64_t latest)
{
    if (process.pidfd < 0)
        return nullptr;

    /* If it is alive after this read, the pid was not reused before it. */
    maybe_u64 started = read_stat(process.pid).started;
    int error = started.known ? 0 : errno;
    struct process *watched = process_find(processes->ledger, process.pid);
    struct epoll_event event = {EPOLLIN, {.u64 = process.pid}};

    process.started = started.value;
    if (has_died(process.pidfd) ||
        (started.known && (started.value < earliest || started.value > latest)))
        error = ESRCH;
    if (!error && !watched) {
        if (epoll_ctl(processes->epoll, EPOLL_CTL_ADD, process.pidfd, &event) == 0)
            return process_add(processes->ledger, process);
        error = errno;
    }
    close(process.pidfd);
    errno = error;
    return error ? nullptr : watched;
}

static uint64_t accepted_tick(const struct peer *peer)
{
    return peer->accepted_ns / (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool peer_keeps_its_pid(const struct peer *peer)
{
    return value_or(read_stat(peer->pid).started, UINT64_MAX) <= accepted_tick(peer);
}

/* The kernel escapes line breaks in the process's name, so only its own line can match. */
static bool runs_as(uint64_t pid, uint64_t uid)
{
    char text[START_SIZE], ids[96];

    snprintf(ids, sizeof(ids), "\nUid:\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t", uid, uid, uid);
    return read_start_of(pid, "status", text) && strstr(text, ids);
}

bool peer_of_ancestor(const struct peer *peer, uint64_t pid, struct peer *ancestor)
{
    uint64_t at = peer->pid;

    for (unsigned steps = 0; at != 0 && at != pid && steps < ANCESTORS_MOST; steps++)
        at = read_stat(at).parent;
    *ancestor = *peer;
    ancestor->pid = pid;
    ancestor->socket = -1;
    return at == pid && runs_as(pid, peer->user.uid);
}

static int pidfd_of(const struct peer *peer)
{
    int pidfd;
    socklen_t size = sizeof(pidfd);

    if (peer->socket >= 0 && getsockopt(peer->socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
        return pidfd;
    /* Before Linux 6.5, only its start time shows that the pid is still the one that connected. */
    return peer->socket < 0 || errno == ENOPROTOOPT ? open_pidfd(peer->pid) : -1;
}

struct process *processes_watch_peer(struct processes *processes, const struct peer *peer,
                                     struct fault *fault)
{
    struct process process = {.pid = peer->pid, .uid = peer->user.uid};

    if (peer->pid == 0) {
        fail(fault, FAULT_CONFLICT,
             "the caller is outside the daemon's pid namespace, so its life cannot be watched; "
             "give the reservation a name");
        return nullptr;
    }
    struct process *known_one = process_find(processes->ledger, peer->pid);
    if (known_one && known_one->started <= accepted_tick(peer))
        return known_one;
    if (!known_one &&
        !quota_allows(processes->ledger->quota, process.uid, RESOURCE_PROCESSES, 1, fault))
        return nullptr;
    process.pidfd = pidfd_of(peer);

    struct process *watched = watch(processes, process, 0, accepted_tick(peer));
    if (!watched && (errno == ESRCH || errno == EINVAL))
        fail(fault, FAULT_CONFLICT,
             "the process that made this connection has ended; connect again");
    else if (!watched)
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot watch the calling process: %s", strerror(errno));
    return watched;
}

struct process *processes_watch_again(struct processes *processes, struct process stored)
{
    struct process *watched = process_find(processes->ledger, stored.pid);

    if (watched && watched->started == stored.started)
        return watched;
    stored.pidfd = open_pidfd(stored.pid);
    if (stored.pidfd < 0 && (errno == EINVAL || errno == ENOENT))
        errno = ESRCH; /* the number is a thread's now */
    return watch(processes, stored, stored.started, stored.started);
}

void processes_forget(struct processes *processes, struct process *watched)
{
    epoll_ctl(processes->epoll, EPOLL_CTL_DEL, watched->pidfd, nullptr);
    close(watched->pidfd);
}

bool processes_reap(struct processes *processes)
{
    struct epoll_event event;
    bool some = false;

    while (processes->ledger->processes && epoll_wait(processes->epoll, &event, 1, 0) == 1) {
        process_leave(processes->ledger, process_find(processes->ledger, event.data.u64));
        some = true;
    }
    return some;
}
