/*
 * A copy of a store's records, for when its folder is deleted. It is one file, which starts with
 * the boot's id and gets a line for each change: a record's name and its text, or for a removal the
 * name alone. It means nothing after the boot, so it is never synced.
 */
#pragma once

#include <stdio.h>

#include "daemon/store/store.h"

struct backup {
    char *path;
    const char *boot;
    struct backup_record *records;
    size_t live_size; /* of their lines */
    size_t file_size;
    FILE *file;  /* nullptr while it lacks some change */
    bool warned; /* of that */
};

/* Makes each change that the file has in the store. That of another boot has none. */
bool backup_replay(const struct backup *backup, struct store *store, struct fault *fault);

/* Takes over `text`. nullptr stands for the record's removal. */
void backup_note(struct backup *backup, const char *name, char *text);

/* Replaces the file with one line for each record. A failure is logged. */
void backup_rewrite(struct backup *backup);

static inline bool backup_is_behind(const struct backup *backup)
{
    return !backup->file;
}
