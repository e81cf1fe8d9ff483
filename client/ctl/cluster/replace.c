#include "client/ctl/cluster/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/output.h"

static bool fill(int fd, const char *text, size_t length)
{
    FILE *file = must(fdopen(fd, "w"));
    bool written = fchmod(fd, 0644) == 0 && fwrite(text, 1, length, file) == length;

    return fclose(file) == 0 && written;
}

bool replace_file(const char *path, const char *text, size_t length, struct fault *fault)
{
    struct stat status;
    char *draft;

    /* Renaming would put a plain file in the place of /dev/stdout. */
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot replace %s: it is not a regular file",
                    path);
    draft = must(asprintf(&draft, "%s.XXXXXX", path) < 0 ? nullptr : draft);

    int fd = mkostemp(draft, O_CLOEXEC);
    bool replaced = fd >= 0 && fill(fd, text, length) && rename(draft, path) == 0;
    if (!replaced)
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot write %s: %s", path, strerror(errno));
    if (!replaced && fd >= 0)
        unlink(draft);
    free(draft);
    return replaced;
}
