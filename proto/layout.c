#include "proto/layout.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

bool layout_find(const char *anchor, const char *directory, const char *name, char path[PATH_MAX])
{
    char *joined;

    if (!realpath(anchor, path) ||
        asprintf(&joined, "%s/%s/%s", dirname(path), directory, name) < 0)
        return false;

    bool found = realpath(joined, path);
    free(joined);
    return found;
}

const char *layout_program(void)
{
    static char path[PATH_MAX];

    return path[0] || realpath("/proc/self/exe", path) ? path : "";
}
