/* An allocator that fails on cue. It lies over glibc's, so it cannot be used with a sanitizer's. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct scarcity {
    /* Each allocation counts it down, and the one that reaches 0 fails. At 0, none does. */
    _Atomic int64_t countdown;
    _Atomic int64_t lasting; /* unless 0, every allocation after that one fails too */
    _Atomic int64_t failed;
    _Atomic int64_t live; /* blocks allocated less blocks freed */
};

/* If $SCARCITY names a file, this is a mapping of it, so that another process can give the cue. */
extern struct scarcity *scarcity;
