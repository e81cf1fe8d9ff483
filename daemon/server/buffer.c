#include "daemon/server/buffer.h"

bool buffer_may_grow(const struct buffer *buffer, uint64_t length, struct fault *fault)
{
    return quota_allows(buffer->quota, buffer->uid, RESOURCE_BUFFERED_BYTES, length, fault);
}

void buffer_append(struct buffer *buffer, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    quota_charge(buffer->quota, buffer->uid, RESOURCE_BUFFERED_BYTES, length);
    if (buffer->start > 0) {
        memmove(buffer->memory, buffer_bytes(buffer), buffer->length);
        quota_refund(buffer->quota, buffer->uid, RESOURCE_BUFFERED_BYTES, buffer->start);
        buffer->start = 0;
    }
    buffer->memory = must(realloc(buffer->memory, buffer->length + length));
    memcpy(buffer->memory + buffer->length, bytes, length);
    buffer->length += length;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    buffer->length -= length;
    if (buffer->length == 0)
        buffer_clear(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    if (!buffer->memory)
        return;
    quota_refund(buffer->quota, buffer->uid, RESOURCE_BUFFERED_BYTES,
                 buffer->start + buffer->length);
    free(buffer->memory);
    *buffer = (struct buffer){.quota = buffer->quota, .uid = buffer->uid};
}
