/* What is remembered about each card and driver across restarts: its figures, and its proof. */
#pragma once

#include "daemon/devices/table.h"

#define MEMO_FORMAT 1

/* A driver's version, and what it reported. */
struct edition {
    const char *version;
    struct figures untouched;
    struct figures unlocked;
};

struct memo {
    uint64_t format;
    const char *device;
    const char *name; /* another card in the same slot must not inherit the proof */
    const char *platform;
    const char *family;
    maybe_u64 install; /* tells apart versions of one driver that are installed side by side */
    struct edition current;
    const struct edition *previous; /* only if the last update changed the figures */
    const struct proof *proof;      /* made under `current` */
};

extern const struct codec_type memo_type;

/* Grows only when a card, a driver version or a proof is new, so nothing is freed early. */
struct history {
    struct arena arena;
    LIST_OF(struct memo *) memos;
};

/* The memo about the view's driver version, or else about one that the card no longer has. */
const struct memo *history_find(const struct history *history, const struct card *card,
                                const struct view *view);

/* Keeps a copy, in place of the memo about the same device and driver. Returns the copy. */
const struct memo *history_put(struct history *history, const struct memo *memo);

/* Whether the view's memo is about this very card and driver version. */
bool memo_is_current(const struct view *view);

/* The memo that the view should have now. It points into the view and its old memo. */
struct memo memo_renew(const struct history *history, const struct card *card,
                       const struct view *view);

/* "the update from driver 1 to 2 changed the total from ...", or NULL if none did. */
const char *memo_describe_change(const struct memo *memo, struct arena *arena);

static inline const struct proof *view_proof(const struct view *view)
{
    return memo_is_current(view) ? view->memo->proof : NULL;
}
