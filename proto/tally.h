/*
 * A job's tally file: what each of its processes has charged. The daemon creates it, zeroed; the
 * job's processes map and write it. To the daemon it is untrusted input, read but never mapped.
 */
#pragma once

#include "proto/allowance.h"

size_t tally_file_size(void);

/* Sums what living processes have charged in each slot. Any file, however damaged, is safe. */
void tally_read(int fd, uint64_t charged[ALLOWANCE_SLOTS]);
