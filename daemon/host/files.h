/* Reads the small text files of sysfs and procfs. */
#pragma once

#include <limits.h>

#include "daemon/base/memory.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

/* Returned by value, so that `path_of(...).text` can stand in a call. Empty if it is too long. */
struct path {
    char text[PATH_MAX];
};

struct path path_of(const char *format, ...) PRINTF_LIKE(1, 2);

/* A file's start. The kernel gives each of these files whole in one read. */
struct file_text {
    char text[8192];
};

/* Returns false, with errno set and empty contents, if the file cannot be read. */
bool file_read(const char *path, struct file_text *contents);

/* Whether an open file or directory has lost its name. */
bool file_is_deleted(int fd);

/* A file that holds one number, in decimal or after 0x. */
maybe_u64 file_number(const char *path);

/* The names in a directory that match a shell pattern, with numbers in their natural order. */
string_list file_names(const char *directory, const char *pattern, struct arena *arena);

/* The number that `text` starts with, times a unit of kB, KiB or MiB if one follows. */
maybe_u64 text_number(const char *text);

/* In lines of "key: value" or "key value", where the value of that key starts; or nullptr. */
const char *text_field(const char *text, const char *key);

/* The two together. */
maybe_u64 text_field_number(const char *text, const char *key);
