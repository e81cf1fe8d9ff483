#include "daemon/store/backup.h"

#include "daemon/base/hash.h"
#include "daemon/host/files.h"

struct change {
    char *name;
    char *text;
    UT_hash_handle hh;
};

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
    struct change *change;

    HASH_FIND_STR(backup->noted, name, change);
    if (!change) {
        change = xcalloc(1, sizeof(*change));
        change->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, backup->noted, change->name, strlen(name), change);
    }
    free(change->text);
    change->text = text;
}

void backup_begin_batch(struct backup *backup)
{
    backup->batch = backup->noted;
    backup->noted = NULL;
}

void backup_write_batch(struct backup *backup)
{
    pthread_mutex_lock(&backup->lock);

    struct change *change = backup->batch;
    HASH_CLEAR(hh, backup->batch);
    for (struct change *next; change; change = next) {
        next = change->hh.next;
        /* On a full disk, no record is better than an old one. */
        if (!change->text ||
            !store_put_text(&backup->store, change->name, change->text, &backup->fault))
            store_remove(&backup->store, change->name, &backup->fault);
        free(change->name);
        free(change->text);
        free(change);
    }
    pthread_mutex_unlock(&backup->lock);
}

void backup_flush(struct backup *backup)
{
    backup_write_batch(backup);
    pthread_mutex_lock(&backup->lock);
    backup_begin_batch(backup);
    pthread_mutex_unlock(&backup->lock);
    backup_write_batch(backup);
}
