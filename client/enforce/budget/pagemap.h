/* Asks the kernel which of the process's own pages have memory behind them. */
#pragma once

#include "proto/basics.h"

/* How much of all its memory does; 0 if that cannot be read. */
uint64_t pagemap_resident(void);

/* A descriptor, or -1. */
int pagemap_open(void);

/* How many of these bytes can be written without taking more memory. The caller holds the lock. */
uint64_t pagemap_touched(int pagemap, const void *address, uint64_t size);
