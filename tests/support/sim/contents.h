/* A buffer's bytes, kept sparsely, so that a card of many gigabytes costs little. */
#pragma once

#include <stddef.h>

/* Zeroed, it holds zeros. */
struct contents {
    void *host_pointer; /* if set, the bytes are all there */
    struct fill *fills; /* newest first */
    struct line *lines; /* what was written, which lies over the fills */
};

void contents_read(const struct contents *contents, size_t offset, size_t size, void *bytes);
void contents_write(struct contents *contents, size_t offset, size_t size, const void *bytes);
void contents_repeat(struct contents *contents, size_t offset, size_t size, const void *pattern,
                     size_t pattern_size);
void contents_clear(struct contents *contents);
