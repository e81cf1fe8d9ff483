/*
 * The daemon's allocator. Running out of memory ends the process: the ledger is on disk, and a
 * restart is safer than a half-made change. Code that runs inside other programs must not use it.
 */
#pragma once

#include "proto/basics.h"

/* Returns `pointer`, which came from a call that fails only for lack of memory. */
void *must(void *pointer) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* nullptr stays nullptr */
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* Makes room for one more element, doubling the array whenever `count` is a power of two. */
void *grow_array(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

#define ITEM_SIZE(list) sizeof(typeof(*(list).items))

/* Appends a zeroed element to a LIST_OF that only this macro has grown, and points to it. */
#define APPEND(list)                                                         \
    ((list).items = grow_array((list).items, (list).count, ITEM_SIZE(list)), \
     &(list).items[(list).count++])

/* Many allocations with one lifetime. A zeroed arena is empty. */
struct arena {
    struct arena_block *blocks;
};

void *arena_calloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_strdup(struct arena *arena, const char *text); /* nullptr stays nullptr */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void *arena_grow_array(struct arena *arena, void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
void arena_free(struct arena *arena);

/* APPEND, for a list that lives in an arena. */
#define ARENA_APPEND(arena, list)                                                         \
    ((list).items = arena_grow_array(arena, (list).items, (list).count, ITEM_SIZE(list)), \
     &(list).items[(list).count++])
