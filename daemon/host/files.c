#include "daemon/host/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t"

struct path path_of(const char *format, ...)
{
    struct path path;
    va_list arguments;

    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof(path.text), format, arguments) >= (int)sizeof(path.text))
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

bool file_read(const char *path, struct file_text *contents)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    contents->text[0] = '\0';
    if (fd < 0)
        return false;

    ssize_t length = read(fd, contents->text, sizeof(contents->text) - 1);
    int error = errno;

    close(fd);
    errno = error;
    contents->text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool file_is_deleted(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

maybe_u64 file_number(const char *path)
{
    struct file_text contents;

    return file_read(path, &contents) ? text_number(contents.text) : UNKNOWN;
}

string_list file_names(const char *directory, const char *pattern, struct arena *arena)
{
    string_list names = {};
    struct dirent **entries = nullptr;
    int count = scandir(directory, &entries, nullptr, versionsort);

    /* Otherwise a lack of memory would pass for a machine with no driver or no GPU. */
    if (count < 0 && errno == ENOMEM)
        must(nullptr);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (fnmatch(pattern, name, 0) == 0)
            *ARENA_APPEND(arena, names) = arena_strdup(arena, name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

static uint64_t unit_at(const char *text)
{
    if (starts_with(text, "kB") || starts_with(text, "KiB"))
        return KIB;
    return starts_with(text, "MiB") ? MIB : 1;
}

maybe_u64 text_number(const char *text)
{
    char *end;

    if (!isdigit((unsigned char)text[0]))
        return UNKNOWN;

    uint64_t number = strtoull(text, &end, starts_with(text, "0x") ? 16 : 10);
    number = mul_capped(number, unit_at(end + strspn(end, BLANKS)));
    return number == UINT64_MAX ? UNKNOWN : known(number);
}

const char *text_field(const char *text, const char *key)
{
    size_t length = strlen(key);

    for (const char *at = text; (at = strstr(at, key)); at += length) {
        size_t gap = strspn(at + length, ":" BLANKS);
        if ((at == text || at[-1] == '\n') && gap > 0)
            return at + length + gap;
    }
    return nullptr;
}

maybe_u64 text_field_number(const char *text, const char *key)
{
    const char *value = text_field(text, key);

    return value ? text_number(value) : UNKNOWN;
}
