/*
 * A second folder that follows a store's changes, for when the first is deleted. Changes are noted
 * at once and written later, on any thread, so that nobody waits for the second one's disk.
 */
#pragma once

#include <pthread.h>

#include "daemon/store/store.h"

struct backup {
    struct store store;
    struct change *noted; /* the last one to each record */
    pthread_mutex_t lock; /* round the two below */
    struct change *batch; /* a change that cannot be written stays here, to be tried again */
    struct fault fault;   /* of a write that failed */
};

/* Opens it, and notes that all which it holds is to be removed. */
bool backup_open(struct backup *backup, const char *parent, const char *name, struct fault *fault);

/* Takes over `text`. NULL stands for the record's removal. */
void backup_note(struct backup *backup, const char *name, char *text);

/* Adds what is noted to the batch. It waits if the batch is being written. */
void backup_begin_batch(struct backup *backup);

/* Any thread may call this one. */
bool backup_write_batch(struct backup *backup);
