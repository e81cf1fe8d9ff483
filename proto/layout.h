/* Finds the other parts of an installation from where this part is. */
#pragma once

#include <limits.h>

/* Files among the private modules. */
#define LAYER_MODULE "gpumem-layer.so"
#define BUDGET_MODULE "gpumem-budget.so"

/*
 * The absolute path of `name` in `directory`, which is relative to the folder that holds the file
 * `anchor`. Returns false, with errno set, if there is no such file.
 */
bool layout_find(const char *anchor, const char *directory, const char *name, char path[PATH_MAX]);

/*
 * The running program's file, or "". Once an upgrade has replaced it, /proc no longer names it. So
 * the first answer is kept, and a program that waits must ask before it does.
 */
const char *layout_program(void);
