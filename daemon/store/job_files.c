#include "daemon/store/job_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Version 0.1.0 gave these names, and its jobs may still be running. */
#define LIMITS_SUFFIX "allowance"
#define COUNTERS_SUFFIX "tally"

struct file_name {
    char text[48];
};

static struct file_name name_of(const char *id, const char *kind)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), "%s.%s", id, kind);
    return name;
}

/* Copies one part of `written` to the file, whose pages all exist already. */
static bool publish(struct job_files *files, const void *part, size_t size)
{
    off_t offset = (const char *)part - (const char *)&files->written;

    return pwrite(files->limits_fd, part, size, offset) == (ssize_t)size;
}

/* A job holds the counters file open for writing, and can cut it short or blow it up. */
static bool restore_counters_size(struct job_files *files)
{
    struct stat status;

    return fstat(files->counters_fd, &status) == 0 &&
           ((size_t)status.st_size == sizeof(struct counters) ||
            ftruncate(files->counters_fd, (off_t)sizeof(struct counters)) == 0);
}

static bool load(struct job_files *files)
{
    struct job_limits *written = &files->written;
    struct stat counters;

    if (files->limits_fd < 0 || files->counters_fd < 0 || fstat(files->counters_fd, &counters) < 0)
        return false;
    if (pread(files->limits_fd, written, sizeof(*written), 0) != sizeof(*written) ||
        written->version != JOB_LIMITS_VERSION)
        *written = (struct job_limits){.version = JOB_LIMITS_VERSION};
    for (files->n_slots = 0; files->n_slots < JOB_SLOTS; files->n_slots++) {
        char *device = written->slots[files->n_slots].device;

        device[DEVICE_ID_SIZE - 1] = '\0';
        if (!device[0])
            break;
    }
    files->are_new = counters.st_size == 0 || files->n_slots == 0;
    return publish(files, written, sizeof(*written)) && restore_counters_size(files);
}

static void close_files(struct job_files *files)
{
    if (files->limits_fd >= 0)
        close(files->limits_fd);
    if (files->counters_fd >= 0)
        close(files->counters_fd);
}

void job_files_remove(const struct job_files *files, const char *id)
{
    unlinkat(files->folder, name_of(id, LIMITS_SUFFIX).text, 0);
    unlinkat(files->folder, name_of(id, COUNTERS_SUFFIX).text, 0);
}

/* The counters take space as they are used, so there must be room for the largest. */
static bool has_room(int folder)
{
    struct statvfs room;

    /* A total of 0 means that there is no limit. */
    return fstatvfs(folder, &room) == 0 && (room.f_files == 0 || room.f_favail >= 2) &&
           (room.f_blocks == 0 ||
            room.f_bavail * room.f_frsize > sizeof(struct counters) + sizeof(struct job_limits));
}

static int folder_for(struct job_folders folders, const char *id)
{
    struct file_name name = name_of(id, COUNTERS_SUFFIX);

    if (faccessat(folders.usual, name.text, F_OK, 0) == 0)
        return folders.usual;
    return has_room(folders.usual) && faccessat(folders.spare, name.text, F_OK, 0) != 0
               ? folders.usual
               : folders.spare;
}

bool job_files_open(struct job_files *files, struct job_folders folders, const char *id,
                    struct fault *fault)
{
    const int flags = O_RDWR | O_CREAT | O_CLOEXEC;

    files->folder = folder_for(folders, id);
    errno = ENOSPC; /* which a short write does not set */
    files->limits_fd = openat(files->folder, name_of(id, LIMITS_SUFFIX).text, flags, 0600);
    files->counters_fd = openat(files->folder, name_of(id, COUNTERS_SUFFIX).text, flags, 0600);
    if (load(files))
        return true;
    fail(fault, FAULT_SYSTEM_FAILURE, "cannot make the job's files: %s", strerror(errno));
    close_files(files);
    if (files->are_new)
        job_files_remove(files, id);
    return false;
}

void job_files_end(struct job_files *files, const char *id)
{
    files->written.ended = true;
    files->written.epoch++;
    for (size_t slot = 0; slot < JOB_SLOTS; slot++)
        files->written.slots[slot].limit = 0;
    publish(files, &files->written, sizeof(files->written));
    close_files(files);
    job_files_remove(files, id);
}

void job_files_publish_slot(struct job_files *files, size_t slot)
{
    publish(files, &files->written.slots[slot], offsetof(struct limit_slot, device));
}

void job_files_outdate(struct job_files *files)
{
    files->written.epoch++;
    publish(files, &files->written, offsetof(struct job_limits, slots[files->n_slots]));
}

/* Not dup: a process's lock on the counters file belongs to its own open file description. */
static int open_again(int fd, int flags)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}

bool job_files_share(struct job_files *files, int fds[2], struct fault *fault)
{
    bool whole =
        publish(files, &files->written, sizeof(files->written)) && restore_counters_size(files);

    fds[0] = whole ? open_again(files->limits_fd, O_RDONLY) : -1;
    fds[1] = fds[0] >= 0 ? open_again(files->counters_fd, O_RDWR) : -1;
    if (fds[1] >= 0)
        return true;
    fail(fault, FAULT_SYSTEM_FAILURE, "cannot open the job's files: %s", strerror(errno));
    if (fds[0] >= 0)
        close(fds[0]);
    return false;
}

bool job_files_read_counters(struct job_files *files, clock_t patience, uint64_t signature,
                             uint64_t charged[JOB_SLOTS])
{
    /* A limit that was just written must be visible before any charge is read. */
    atomic_thread_fence(memory_order_seq_cst);

    bool found = counters_read(files->counters_fd, patience, signature, files->n_slots, charged);
    restore_counters_size(files);
    return found;
}
