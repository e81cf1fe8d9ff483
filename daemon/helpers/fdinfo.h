/*
 * Finds descriptors of one kind in every process. It reads /proc/PID/fdinfo alone, which takes
 * CAP_SYS_PTRACE; the links in /proc/PID/fd would take the right to read any file as well.
 */
#pragma once

#include "daemon/base/memory.h"

/* Remembers what each process had open. Set `key`, and zero the rest. */
struct fdinfo_scanner {
    const char *key; /* of a line that only the wanted descriptors have */
    struct scanned_process *processes;
    uint64_t round;
};

struct descriptor {
    uint64_t pid;
    const char *fdinfo;
};

struct fdinfo_scan {
    LIST_OF(struct descriptor) descriptors; /* in order of pid */
    bool partial;                           /* some process could not be read */
};

struct fdinfo_scan fdinfo_scan(struct fdinfo_scanner *scanner, const char *root,
                               struct arena *arena);

void fdinfo_scanner_clear(struct fdinfo_scanner *scanner);
