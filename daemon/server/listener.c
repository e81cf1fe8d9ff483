#include "daemon/server/listener.h"

#include <errno.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/socket_address.h"

static int bind_own(const char *path, struct fault *fault)
{
    struct sockaddr_un address;

    if (!socket_address(path, &address)) {
        fail(fault, FAULT_SYSTEM_FAILURE,
             "the socket's path is longer than %zu bytes; choose a shorter --runtime-dir: %s",
             sizeof(address.sun_path) - 1, path);
        return -1;
    }
    /* The caller has locked the directory, so a socket in it is a dead daemon's. */
    unlink(path);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        chmod(path, 0666) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    fail(fault, FAULT_SYSTEM_FAILURE, "cannot listen on %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* False if the file is gone, or is one that a dead daemon made in its place. */
static bool leads_to_a_listener(const char *path)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool dead = fd >= 0 && socket_address(path, &address) &&
                connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 &&
                (errno == ENOENT || errno == ECONNREFUSED);

    if (fd >= 0)
        close(fd);
    return !dead;
}

int listener_open(const char *path, bool *own, struct fault *fault)
{
    int passed = sd_listen_fds(true);

    if (passed > 0 && (passed > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true,
                                                       nullptr, 0) <= 0)) {
        fail(fault, FAULT_SYSTEM_FAILURE,
             "systemd must pass exactly one listening Unix stream socket");
        return -1;
    }
    /* Nobody can reach systemd's socket once its file is deleted, and systemd does not notice. */
    *own = passed <= 0 || (sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, path, 0) > 0 &&
                           !leads_to_a_listener(path));
    return *own ? bind_own(path, fault) : SD_LISTEN_FDS_START;
}
