#include "daemon/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <json.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/message.h"
#include "proto/text.h"

#define RECORD_MOST (16 * MIB)

static const char suffix[] = ".json";
static const char unfinished[] = ".new";

static void make_directories(const char *path, unsigned mode)
{
    if (mkdir(path, mode) == 0 || errno != ENOENT)
        return;

    char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    if (!same_text(parent, path))
        make_directories(parent, 0755);
    free(copy);
    mkdir(path, mode);
}

int directory_open(const char *path, unsigned mode, struct fault *fault)
{
    errno = 0;
    make_directories(path, mode);

    int why_not_made = errno;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot use the directory %s: %s", path,
             strerror(errno == ENOENT ? why_not_made : errno));
    return fd;
}

bool store_open(struct store *store, const char *parent, const char *name, struct fault *fault)
{
    store->path = xasprintf("%s/%s", parent, name);
    store->fd = directory_open(store->path, 0700, fault);
    return store->fd >= 0;
}

char *store_text_of(const struct store *store, const void *record)
{
    size_t length;
    struct json_object *object = codec_encode(store->type, record);
    char *text = xstrdup(must((void *)message_print(object, &length)));

    json_object_put(object);
    return text;
}

static bool write_unfinished(struct store *store, const char *text)
{
    int fd = openat(store->fd, unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;

    bool written = dprintf(fd, "%s\n", text) >= 0 && (!store->durable || fsync(fd) == 0);
    int error = errno;
    if (close(fd) < 0)
        return false;
    errno = error;
    return written;
}

bool store_put_text(struct store *store, const char *name, const char *text, struct fault *fault)
{
    char file[NAME_MAX + 1];

    snprintf(file, sizeof(file), "%s%s", name, suffix);
    if (write_unfinished(store, text) && renameat(store->fd, unfinished, store->fd, file) == 0 &&
        (!store->durable || fsync(store->fd) == 0))
        return true;
    fail(fault, FAULT_SYSTEM_FAILURE, "cannot write in %s: %s", store->path, strerror(errno));
    unlinkat(store->fd, unfinished, 0);
    return false;
}

bool store_put(struct store *store, const char *name, const void *record, struct fault *fault)
{
    char *text = store_text_of(store, record);
    bool put = store_put_text(store, name, text, fault);

    free(text);
    return put;
}

bool store_remove(struct store *store, const char *name, struct fault *fault)
{
    char file[NAME_MAX + 1];

    snprintf(file, sizeof(file), "%s%s", name, suffix);
    return unlinkat(store->fd, file, 0) == 0 || errno == ENOENT ||
           fail(fault, FAULT_SYSTEM_FAILURE, "cannot remove %s/%s: %s", store->path, file,
                strerror(errno));
}

/* The file is left where it is, for the admin. */
static void report(struct store *store, const char *name, const char *why)
{
    *ARENA_APPEND(&store->arena, store->problems) = (struct problem){
        text_clean(arena_printf(&store->arena, "%s/%s%s", store->path, name, suffix)),
        arena_printf(&store->arena,
                     "this record is damaged or unreadable, and was left out: %s; remove the file "
                     "when you have looked at it",
                     why),
    };
}

/* Returns the file's bytes, none if it cannot be a record; or nullptr with errno set. */
static char *read_whole(int directory, const char *file, size_t *length)
{
    struct stat status;
    int fd = openat(directory, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char *text = nullptr;

    if (fd < 0)
        return nullptr;
    if (fstat(fd, &status) == 0) {
        *length = S_ISREG(status.st_mode) && (uint64_t)status.st_size <= RECORD_MOST
                      ? (size_t)status.st_size
                      : 0;
        text = xcalloc(*length, 1);
        if (*length > 0 && read(fd, text, *length) != (ssize_t)*length)
            *length = 0;
    }
    close(fd);
    return text;
}

struct loader {
    const char *(*take)(void *context, const char *name, const void *record);
    void *context;
};

static const char *load_text(struct store *store, const char *name, const char *text, size_t length,
                             struct loader loader)
{
    const char *why;
    struct json_object *tree = message_parse(text, length, &why);
    void *record = xcalloc(1, store->type->size);

    if (tree && json_object_get_uint64(json_object_object_get(tree, "format")) != store->format)
        why = "its format version is not one that this gpumemd knows";
    else if (tree && codec_decode(store->type, tree, record))
        why = "a field is missing or wrong";
    /* A sound record must not be passed over as damaged for want of memory. */
    must(why && errno == ENOMEM ? nullptr : record);
    if (!why)
        why = loader.take(loader.context, name, record);
    free(record);
    json_object_put(tree);
    return why;
}

static bool load_file(struct store *store, const char *file, struct loader loader,
                      struct fault *fault)
{
    size_t length = 0;
    char *text = read_whole(store->fd, file, &length);

    /* NOLINTNEXTLINE(clang-analyzer-unix.Errno): read_whole() sets it when it fails */
    if (!text && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot read %s/%s: %s", store->path, file,
                    strerror(errno));

    const char *why = text ? nullptr : strerror(errno);
    char *name = must(strndup(file, strlen(file) - strlen(suffix)));
    errno = 0;
    if (text)
        why = load_text(store, name, text, length, loader);
    if (why)
        report(store, name, why);
    free(name);
    free(text);
    return true;
}

static int is_record(const struct dirent *entry)
{
    return same_text(strrchr(entry->d_name, '.'), suffix);
}

bool store_load(struct store *store,
                const char *(*take)(void *context, const char *name, const void *record),
                void *context, struct fault *fault)
{
    struct dirent **entries;
    int count = scandirat(store->fd, ".", &entries, is_record, alphasort);
    bool loaded = true;

    if (count < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot list %s: %s", store->path,
                    strerror(errno));
    for (int i = 0; i < count; i++) {
        loaded =
            loaded && load_file(store, entries[i]->d_name, (struct loader){take, context}, fault);
        free(entries[i]);
    }
    free(entries);
    return loaded;
}
