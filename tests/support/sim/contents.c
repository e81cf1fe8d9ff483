#include "tests/support/sim/contents.h"

#include "tests/support/sim/description.h"

#include <stdlib.h>
#include <uthash.h>

#define LINE_SIZE 64

struct fill {
    struct fill *older;
    size_t offset;
    size_t size;
    size_t pattern_size;
    unsigned char pattern[];
};

struct line {
    size_t offset;
    unsigned char bytes[LINE_SIZE];
    UT_hash_handle hh;
};

/* `bytes` stands for the buffer from `offset` on. */
static void paint(const struct fill *fill, size_t offset, size_t size, unsigned char *bytes)
{
    size_t end = min_u64(offset + size, fill->offset + fill->size);

    for (size_t at = max_u64(offset, fill->offset); at < end; at++)
        bytes[at - offset] = fill->pattern[(at - fill->offset) % fill->pattern_size];
}

static void paint_all(const struct fill *fill, size_t offset, size_t size, unsigned char *bytes)
{
    if (!fill) {
        memset(bytes, 0, size);
        return;
    }
    paint_all(fill->older, offset, size, bytes);
    paint(fill, offset, size, bytes);
}

static struct line *find_line(const struct contents *contents, size_t offset)
{
    struct line *line;

    offset -= offset % LINE_SIZE;
    HASH_FIND(hh, contents->lines, &offset, sizeof offset, line);
    return line;
}

static struct line *add_line(struct contents *contents, size_t offset)
{
    struct line *line = allocate(sizeof *line);

    line->offset = offset - offset % LINE_SIZE;
    paint_all(contents->fills, line->offset, LINE_SIZE, line->bytes);
    HASH_ADD(hh, contents->lines, offset, sizeof offset, line);
    return line;
}

static size_t within_line(size_t offset, size_t size)
{
    return min_u64(size, LINE_SIZE - offset % LINE_SIZE);
}

void contents_read(const struct contents *contents, size_t offset, size_t size, void *bytes)
{
    if (contents->host_pointer) {
        memmove(bytes, (char *)contents->host_pointer + offset, size);
        return;
    }
    for (size_t done = 0, step; done < size; done += step) {
        const struct line *line = find_line(contents, offset + done);
        unsigned char *to = (unsigned char *)bytes + done;

        step = within_line(offset + done, size - done);
        if (line)
            memcpy(to, line->bytes + (offset + done) % LINE_SIZE, step);
        else
            paint_all(contents->fills, offset + done, step, to);
    }
}

void contents_write(struct contents *contents, size_t offset, size_t size, const void *bytes)
{
    if (contents->host_pointer) {
        memmove((char *)contents->host_pointer + offset, bytes, size);
        return;
    }
    for (size_t done = 0, step; done < size; done += step) {
        struct line *line = find_line(contents, offset + done);

        if (!line)
            line = add_line(contents, offset + done);
        step = within_line(offset + done, size - done);
        memcpy(line->bytes + (offset + done) % LINE_SIZE, (const char *)bytes + done, step);
    }
}

void contents_repeat(struct contents *contents, size_t offset, size_t size, const void *pattern,
                     size_t pattern_size)
{
    struct fill *fill = allocate(sizeof *fill + pattern_size);

    *fill = (struct fill){contents->fills, offset, size, pattern_size};
    memcpy(fill->pattern, pattern, pattern_size);
    contents->fills = fill;
    if (contents->host_pointer)
        paint(fill, 0, offset + size, contents->host_pointer);
    for (struct line *line = contents->lines; line; line = line->hh.next)
        paint(fill, line->offset, LINE_SIZE, line->bytes);
}

void contents_clear(struct contents *contents)
{
    struct line *line = contents->lines;

    HASH_CLEAR(hh, contents->lines);
    for (struct line *next; line; line = next) {
        next = line->hh.next;
        free(line);
    }
    for (struct fill *fill; (fill = contents->fills); free(fill))
        contents->fills = fill->older;
}
