/*
 * When to count what has been touched of the charges on a CPU. A count takes time for each page, so
 * it is not made for a small gain, nor often. The caller holds the lock.
 */
#pragma once

#include "client/enforce/budget/handles.h"

/* Returns whether it found more than before. */
bool touched_count(struct handles *handles);

void touched_count_if_due(struct handles *handles);

/* While a child shares a page, writing to it takes a new one, so all must be counted again. */
void touched_before_fork(struct handles *handles);

void touched_start_child(void);
