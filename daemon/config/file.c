#include "daemon/config/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "proto/units.h"

static bool refuse_unreadable(const struct place *place)
{
    return refuse(place, "cannot read it: %m; %s",
                  errno == EACCES ? "let the daemon's user read it"
                                  : "check the path, and any symbolic link in it");
}

/* A link to /dev/null is the usual way to turn a drop-in off. */
static bool is_dev_null(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}

static bool measure(const struct place *place, int fd, size_t *size)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return refuse_unreadable(place);
    if (!S_ISREG(status.st_mode) && !is_dev_null(&status))
        return refuse(place, "this is a %s; put a regular file here",
                      S_ISDIR(status.st_mode) ? "directory" : "pipe or a device");
    if ((uint64_t)status.st_size > CONFIG_FILE_MAX)
        return refuse(place, "the file is larger than %s; split it into drop-ins",
                      format_size(CONFIG_FILE_MAX).text);
    *size = (size_t)status.st_size;
    return true;
}

static bool read_whole(const struct place *place, int fd, char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t step = TEMP_FAILURE_RETRY(read(fd, text + done, size - done));

        if (step < 0)
            return refuse_unreadable(place);
        if (step == 0)
            return refuse(place, "the file shrank while it was being read; try again");
        done += (size_t)step;
    }
    return true;
}

static bool is_utf16(const char *text, size_t size)
{
    if (size < 4)
        return false;
    bool marked = memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0;
    bool alternating = !text[0] == !text[2] && !text[1] == !text[3] && !text[0] != !text[1];
    return marked || alternating;
}

static bool check_encoding(const struct place *file, const char *text, size_t size)
{
    struct place place = {file->path, 1, file->fault};

    if (is_utf16(text, size))
        return refuse(&place, "the file is in UTF-16; save it as UTF-8");
    if (strlen(text) == size)
        return true;
    for (; *text; text++)
        place.line += *text == '\n';
    return refuse(&place, "this line holds a NUL byte; save the file as plain UTF-8 text");
}

static char *load_from(const struct place *place, int fd)
{
    size_t size = 0;

    if (!measure(place, fd, &size))
        return nullptr;

    char *text = xcalloc(size + 1, 1);
    if (read_whole(place, fd, text, size) && check_encoding(place, text, size))
        return text;
    free(text);
    return nullptr;
}

char *config_file_load(const struct place *place)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int fd = open(place->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0) {
        refuse_unreadable(place);
        return nullptr;
    }
    char *text = load_from(place, fd);
    close(fd);
    return text;
}
