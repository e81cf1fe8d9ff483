/*
 * A directory of records, one JSON file each. A file is replaced whole or not at all, damage costs
 * one record, and removing one works on a full disk.
 */
#pragma once

#include "daemon/base/memory.h"
#include "proto/fault.h"
#include "proto/records.h"

struct store {
    char *path;
    int fd;
    const struct codec_type *type; /* it has an integer "format" */
    uint64_t format;
    bool durable; /* must outlast a power cut, not only the daemon */

    struct arena arena;
    problem_list problems; /* records that could not be loaded */
};

/* Makes the directory and those above it. Returns a descriptor, or -1. */
int directory_open(const char *path, unsigned mode, struct fault *fault);

/* `type`, `format` and `durable` are set. */
bool store_open(struct store *store, const char *parent, const char *name, struct fault *fault);

/* A record's file, as a new string. */
char *store_text_of(const struct store *store, const void *record);

bool store_put_text(struct store *store, const char *name, const char *text, struct fault *fault);
bool store_put(struct store *store, const char *name, const void *record, struct fault *fault);
bool store_remove(struct store *store, const char *name, struct fault *fault);

/*
 * Hands each readable record to `take`, which must copy what it keeps and returns nullptr, or what
 * is wrong with it. False if a file could not be read for a reason other than damage.
 */
bool store_load(struct store *store,
                const char *(*take)(void *context, const char *name, const void *record),
                void *context, struct fault *fault);
