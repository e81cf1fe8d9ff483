/* A reservation as it is stored. */
#pragma once

#include "daemon/ledger/holders.h"

#define SNAPSHOT_FORMAT 1

struct stored_grant {
    const char *device;
    uint64_t size;
    const char *address;
};

struct stored_hold {
    uint64_t pid;
    uint64_t started;
    uint64_t uid;
    bool joined;
    bool maker;
};

struct snapshot {
    uint64_t format;
    const char *boot; /* pids and times mean nothing in another boot */
    const char *id;
    uint64_t serial;
    const char *name;
    const char *token;
    uint64_t uid;
    int_list groups;
    maybe_u64 expires_ms;
    const char *parent;
    bool elastic;
    string_list enforced;
    LIST_OF(struct stored_grant) grants;
    LIST_OF(struct stored_hold) holds;
};

extern const struct codec_type snapshot_type;

struct snapshot snapshot_take(const struct lease *lease, const char *boot, struct arena *arena);

/* NULL, or why a snapshot that was read cannot be entered in this ledger. */
const char *snapshot_check(const struct ledger *ledger, const struct snapshot *snapshot);

/* Returns the holder of a stored process that still lives, or NULL. */
typedef struct holder *holder_finder(void *context, const struct stored_hold *hold);

/* Restore in order of serial, and afterwards call snapshot_end_abandoned. */
struct lease *snapshot_restore(struct ledger *ledger, const struct snapshot *snapshot,
                               holder_finder *find, void *context);
void snapshot_end_abandoned(struct ledger *ledger);
