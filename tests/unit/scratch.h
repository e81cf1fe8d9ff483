/* A cmocka fixture: an empty working directory and an arena, both gone after the test. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"

#include <cmocka.h>

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static struct arena arena;
static char *scratch;

static inline int scratch_enter(void **)
{
    scratch = arena_strdup(&arena, "/tmp/gpumem-unit-XXXXXX");
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static inline int scratch_remove(const char *path, const struct stat *file, int type,
                                 struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static inline int scratch_leave(void **)
{
    int result = nftw(scratch, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);

    arena_free(&arena);
    return result;
}

/* Writes a file, and makes the directories that lead to it. */
static inline void put(const char *name, const char *text)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        mkdir(arena_printf(&arena, "%.*s", (int)(slash - name), name), 0755);

    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

#define assert_known(figure, expected) \
    (assert_true((figure).known), assert_int_equal((figure).value, expected))
