#include "daemon/helpers/fdinfo.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/base/hash.h"
#include "daemon/host/files.h"

struct scanned_process {
    uint64_t pid;
    uint64_t round;     /* the last in which it was seen */
    maybe_u64 cpu_time; /* just before its descriptors were listed */
    int_list wanted;
    bool unreadable;
    UT_hash_handle hh;
};

/* In nanoseconds, over all its threads. Anyone may ask this of any process. */
static maybe_u64 cpu_time(uint64_t pid)
{
    clockid_t clock;
    struct timespec time;

    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return UNKNOWN;
    return known((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

/* A failure makes the scan partial, unless the process or descriptor has merely gone. */
static void note_failure(struct scanned_process *process)
{
    process->unreadable |= errno != ENOENT && errno != ESRCH;
}

/* The text of a descriptor's fdinfo if it is of the wanted kind; else nullptr. */
static const char *read_wanted(const char *key, struct scanned_process *process,
                               const char *directory, uint64_t fd, struct arena *arena)
{
    struct file_text fdinfo;

    if (!file_read(path_of("%s/%ju", directory, (uintmax_t)fd).text, &fdinfo))
        note_failure(process);
    return text_field(fdinfo.text, key) ? arena_strdup(arena, fdinfo.text) : nullptr;
}

/* The numbers among a directory's names. Returns false with errno set. */
static bool list_numbers(const char *directory, int_list *numbers)
{
    DIR *stream = opendir(directory);

    numbers->count = 0;
    if (!stream)
        return false;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        maybe_u64 number = text_number(entry->d_name);
        if (number.known)
            *APPEND(*numbers) = number.value;
    }
    closedir(stream);
    return true;
}

/* A process that has not run since the last round has opened nothing, and most have not. */
static void refresh_descriptors(struct scanned_process *process, const char *directory,
                                maybe_u64 now)
{
    if (now.known && process->cpu_time.known && now.value == process->cpu_time.value)
        return;
    process->cpu_time = now;
    process->unreadable = false;
    if (!list_numbers(directory, &process->wanted))
        note_failure(process);
}

static void scan_process(const char *key, struct scanned_process *process, const char *root,
                         struct fdinfo_scan *scan, struct arena *arena)
{
    struct path directory = path_of("%s/proc/%ju/fdinfo", root, (uintmax_t)process->pid);
    size_t kept = 0;

    /* Under another root, the numbers are not this kernel's pids. */
    refresh_descriptors(process, directory.text, root[0] ? UNKNOWN : cpu_time(process->pid));
    EACH (fd, process->wanted) {
        const char *fdinfo = read_wanted(key, process, directory.text, *fd, arena);
        if (fdinfo) {
            process->wanted.items[kept++] = *fd;
            *ARENA_APPEND(arena, scan->descriptors) = (struct descriptor){process->pid, fdinfo};
        }
    }
    process->wanted.count = kept;
    scan->partial |= process->unreadable;
}

static struct scanned_process *remember(struct fdinfo_scanner *scanner, uint64_t pid)
{
    struct scanned_process *process;

    HASH_FIND(hh, scanner->processes, &pid, sizeof(pid), process);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        process->pid = pid;
        HASH_ADD(hh, scanner->processes, pid, sizeof(pid), process);
    }
    process->round = scanner->round;
    return process;
}

static void forget_the_unseen(struct fdinfo_scanner *scanner)
{
    struct scanned_process *process, *next;

    HASH_ITER (hh, scanner->processes, process, next)
        if (process->round != scanner->round) {
            HASH_DEL(scanner->processes, process); /* NOLINT(clang-analyzer-unix.Malloc) */
            free(process->wanted.items);
            free(process);
        }
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

struct fdinfo_scan fdinfo_scan(struct fdinfo_scanner *scanner, const char *root,
                               struct arena *arena)
{
    int_list pids = {};
    struct fdinfo_scan scan = {.partial = !list_numbers(path_of("%s/proc", root).text, &pids)};

    if (pids.count > 0) {
        qsort(pids.items, pids.count, sizeof(*pids.items), compare_numbers);
        /* With hidepid, other users' processes are not even listed. */
        scan.partial = !root[0] && pids.items[0] != 1;
    }
    scanner->round++;
    EACH (pid, pids)
        scan_process(scanner->key, remember(scanner, *pid), root, &scan, arena);
    forget_the_unseen(scanner);
    free(pids.items);
    return scan;
}

void fdinfo_scanner_clear(struct fdinfo_scanner *scanner)
{
    scanner->round++;
    forget_the_unseen(scanner);
}
