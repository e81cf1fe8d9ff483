#include "daemon/store/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/base/hash.h"
#include "daemon/base/log.h"
#include "daemon/host/files.h"

/* The file may grow to twice what it needs and this much more, so rewriting it costs little. */
#define SPARE_SIZE MIB

struct backup_record {
    char *text;
    UT_hash_handle hh;
    char name[];
};

/* A line with no end was cut short, and its change never acknowledged. */
static bool read_line(FILE *file, char **line, size_t *size)
{
    ssize_t length = getline(line, size, file);

    must(length < 0 && errno == ENOMEM ? nullptr : file);
    if (length < 1 || (*line)[length - 1] != '\n')
        return false;
    (*line)[length - 1] = '\0';
    return true;
}

static bool replay_line(char *line, struct store *store, struct fault *fault)
{
    const char *name = strsep(&line, " ");

    return line ? store_put_text(store, name, line, fault) : store_remove(store, name, fault);
}

bool backup_replay(const struct backup *backup, struct store *store, struct fault *fault)
{
    FILE *file = fopen(backup->path, "re");
    char *line = nullptr;
    size_t size = 0;
    bool replayed = true;

    if (!file)
        return errno == ENOENT || fail(fault, FAULT_SYSTEM_FAILURE, "cannot read %s: %s",
                                       backup->path, strerror(errno));
    errno = 0;
    if (read_line(file, &line, &size) && same_text(line, backup->boot))
        while (replayed && read_line(file, &line, &size))
            replayed = replay_line(line, store, fault);
    if (ferror(file))
        replayed =
            fail(fault, FAULT_SYSTEM_FAILURE, "cannot read %s: %s", backup->path, strerror(errno));
    free(line);
    fclose(file);
    return replayed;
}

static size_t line_size(const char *name, const char *text)
{
    return strlen(name) + (text ? 1 + strlen(text) : 0) + 1;
}

static void print_line(struct backup *backup, const char *name, const char *text)
{
    fprintf(backup->file, "%s%s%s\n", name, text ? " " : "", text ? text : "");
    backup->file_size += line_size(name, text);
}

static bool flush(struct backup *backup)
{
    return fflush(backup->file) == 0 && !ferror(backup->file);
}

static void close_file(struct backup *backup)
{
    if (backup->file)
        fclose(backup->file);
    backup->file = nullptr;
}

/* It writes over what the file has, and only once it has the space for all. */
static bool write_all(struct backup *backup, const char *path)
{
    off_t size = (off_t)(line_size(backup->boot, nullptr) + backup->live_size);

    close_file(backup);

    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    backup->file = must(fdopen(fd, "w"));
    backup->file_size = 0;
    errno = posix_fallocate(fd, 0, size);
    if (errno)
        return false;
    print_line(backup, backup->boot, nullptr);
    for (const struct backup_record *record = backup->records; record; record = record->hh.next)
        print_line(backup, record->name, record->text);
    return flush(backup) && ftruncate(fd, size) == 0;
}

static bool replace_file(struct backup *backup)
{
    struct path unfinished = path_of("%s.new", backup->path);

    if (write_all(backup, unfinished.text) && rename(unfinished.text, backup->path) == 0)
        return true;

    int error = errno;
    unlink(unfinished.text);
    errno = error;
    /* On a full disk, the only space to be had is the old file's. */
    return error == ENOSPC && write_all(backup, backup->path);
}

void backup_rewrite(struct backup *backup)
{
    bool written = replace_file(backup);

    if (!written && !backup->warned)
        log_event(LOG_WARNING, "ledger", backup->path, "this backup is incomplete: %s",
                  strerror(errno));
    backup->warned = !written;
    if (!written)
        close_file(backup);
}

static void forget(struct backup *backup, const char *name)
{
    struct backup_record *record;

    HASH_FIND_STR(backup->records, name, record);
    if (!record)
        return;
    backup->live_size -= line_size(name, record->text);
    HASH_DEL(backup->records, record);
    free(record->text);
    free(record);
}

static void keep(struct backup *backup, const char *name, char *text)
{
    size_t length = strlen(name);
    struct backup_record *record = xcalloc(1, sizeof(*record) + length + 1);

    record->text = text;
    memcpy(record->name, name, length + 1);
    HASH_ADD(hh, backup->records, name, length, record);
    backup->live_size += line_size(name, text);
}

void backup_note(struct backup *backup, const char *name, char *text)
{
    forget(backup, name);
    if (text)
        keep(backup, name, text);
    if (backup_is_behind(backup))
        return;
    print_line(backup, name, text);
    if (!flush(backup) || file_is_deleted(fileno(backup->file)) ||
        backup->file_size > 2 * backup->live_size + SPARE_SIZE)
        backup_rewrite(backup);
}
