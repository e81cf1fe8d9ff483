#include "daemon/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void *must(void *pointer)
{
    if (!pointer) {
        fputs("gpumemd: out of memory\n", stderr);
        _Exit(EX_OSERR);
    }
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return text ? must(strdup(text)) : nullptr;
}

PRINTF_LIKE(1, 0)
static char *xvasprintf(const char *format, va_list arguments)
{
    char *text;

    return must(vasprintf(&text, format, arguments) < 0 ? nullptr : text);
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

static bool is_full(size_t count)
{
    return (count & (count - 1)) == 0;
}

void *grow_array(void *items, size_t count, size_t size)
{
    if (is_full(count))
        items = must(reallocarray(items, count ? 2 * count : 1, size));
    memset((char *)items + count * size, 0, size);
    return items;
}

void *arena_calloc(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = xcalloc(1, add_capped(sizeof(*block), mul_capped(count, size)));

    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): calloc() refuses a capped size */
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;

    return text ? memcpy(arena_calloc(arena, size, 1), text, size) : nullptr;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);

    char *copy = arena_strdup(arena, text);
    free(text);
    return copy;
}

void *arena_grow_array(struct arena *arena, void *items, size_t count, size_t size)
{
    if (count == 0)
        return arena_calloc(arena, 1, size);
    if (!is_full(count))
        return items;
    return memcpy(arena_calloc(arena, 2 * count, size), items, count * size);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
