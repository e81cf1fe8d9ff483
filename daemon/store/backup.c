#include "daemon/store/backup.h"

#include "daemon/base/hash.h"
#include "daemon/host/files.h"

struct change {
    char *name;
    char *text;
    UT_hash_handle hh;
};

static void set_change(struct change **changes, const char *name, char *text)
{
    struct change *change;

    HASH_FIND_STR(*changes, name, change);
    if (!change) {
        change = xcalloc(1, sizeof(*change));
        change->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, *changes, change->name, strlen(name), change);
    }
    free(change->text);
    change->text = text;
}

static void drop_change(struct change **changes, struct change *change)
{
    HASH_DEL(*changes,
             change); /* NOLINT(clang-analyzer-*): it takes uthash to free a table in use */
    free(change->name);
    free(change->text);
    free(change);
}

bool backup_open(struct backup *backup, const char *parent, const char *name, struct fault *fault)
{
    struct arena arena = {0};

    pthread_mutex_init(&backup->lock, NULL);
    if (!store_open(&backup->store, parent, name, fault))
        return false;

    string_list files = file_names(backup->store.path, "*" RECORD_SUFFIX, &arena);
    EACH (file, files) {
        int length = (int)(strlen(*file) - strlen(RECORD_SUFFIX));

        backup_note(backup, arena_printf(&arena, "%.*s", length, *file), NULL);
    }
    arena_free(&arena);
    return true;
}

void backup_note(struct backup *backup, const char *name, char *text)
{
    set_change(&backup->noted, name, text);
}

void backup_begin_batch(struct backup *backup)
{
    pthread_mutex_lock(&backup->lock);
    while (backup->noted) {
        set_change(&backup->batch, backup->noted->name, backup->noted->text);
        backup->noted->text = NULL;
        drop_change(&backup->noted, backup->noted);
    }
    pthread_mutex_unlock(&backup->lock);
}

static bool write_change(struct backup *backup, const struct change *change)
{
    if (change->text && store_put_text(&backup->store, change->name, change->text, &backup->fault))
        return true;
    /* On a full disk, no record is better than an old one. */
    return store_remove(&backup->store, change->name, &backup->fault) && !change->text;
}

bool backup_write_batch(struct backup *backup)
{
    struct change *change, *next;

    pthread_mutex_lock(&backup->lock);
    HASH_ITER (hh, backup->batch, change, next)
        if (write_change(backup, change))
            drop_change(&backup->batch, change);

    bool written = !backup->batch;
    pthread_mutex_unlock(&backup->lock);
    return written;
}
