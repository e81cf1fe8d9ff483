/*
 * Preloaded, it stands in for a directory server or a file system that hangs: calls wait while the
 * file $OUTAGE exists, and say so in it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define AFTER_OUTAGE(function) ((typeof(&(function)))after_outage(#function))

static void *after_outage(const char *function)
{
    const char *outage = getenv("OUTAGE");

    for (int fd; outage && (fd = open(outage, O_WRONLY | O_CLOEXEC)) >= 0; poll(nullptr, 0, 10)) {
        if (write(fd, "waiting\n", 8) < 0)
            abort();
        close(fd);
    }
    return dlsym(RTLD_NEXT, function);
}

#define EXPORT __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
EXPORT int getpwuid_r(uid_t uid, struct passwd *entry, char *space, size_t size,
                      struct passwd **found)
{
    return AFTER_OUTAGE(getpwuid_r)(uid, entry, space, size, found);
}

EXPORT int getgrnam_r(const char *name, struct group *entry, char *space, size_t size,
                      struct group **found)
{
    return AFTER_OUTAGE(getgrnam_r)(name, entry, space, size, found);
}

/* In a job's counters, a process has then locked its row, and has posted nothing in it. */
EXPORT int fallocate(int fd, int mode, off_t offset, off_t length)
{
    typeof(&fallocate) real =
        offset > 0 ? AFTER_OUTAGE(fallocate) : (typeof(&fallocate))dlsym(RTLD_NEXT, "fallocate");

    return real(fd, mode, offset, length);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
