/*
 * Preloaded, it stands in for a directory server that hangs: look-ups wait while the file $OUTAGE
 * exists, and say so in it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define AFTER_OUTAGE(function) ((__typeof__(&(function)))after_outage(#function))

static void *after_outage(const char *function)
{
    const char *outage = getenv("OUTAGE");

    for (int fd; outage && (fd = open(outage, O_WRONLY | O_CLOEXEC)) >= 0; poll(NULL, 0, 10)) {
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
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
