/* Bytes kept for a client, charged to its user. An empty buffer holds no memory. */
#pragma once

#include "daemon/ledger/quota.h"

struct buffer {
    struct quota *quota;
    uint64_t uid;
    char *memory;
    size_t start;
    size_t length;
};

static inline const char *buffer_bytes(const struct buffer *buffer)
{
    return buffer->memory + buffer->start;
}

/* False, with `fault`, if the user may not have that much more. */
bool buffer_may_grow(const struct buffer *buffer, uint64_t length, struct fault *fault);

void buffer_append(struct buffer *buffer, const char *bytes, size_t length);
void buffer_consume(struct buffer *buffer, size_t length);
void buffer_clear(struct buffer *buffer);
