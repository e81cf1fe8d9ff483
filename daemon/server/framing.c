#include "daemon/server/framing.h"

/* Returns whether the byte ends a line that holds all it ever will of a request. */
static bool step(struct framing *framing, char byte)
{
    if (byte == '\n')
        return framing->depth == 0 || framing->in_string;
    if (framing->in_string) {
        framing->in_string = framing->escaped || byte != '"';
        framing->escaped = !framing->escaped && byte == '\\';
    } else if (byte == '"') {
        framing->in_string = true;
    } else if (byte == '{') {
        framing->depth++;
    } else if (byte == '}' && framing->depth > 0) {
        framing->depth--;
    }
    framing->has_text |= byte != ' ' && byte != '\t' && byte != '\r';
    return false;
}

static bool finish(struct framing *framing, size_t consumed, char ending, struct frame *frame)
{
    *frame = (struct frame){framing->has_text ? framing->scanned : 0, consumed, ending};
    *framing = (struct framing){};
    return true;
}

/* What Varlink's own clients send: an object on no more than one line, and a NUL. */
static void skip_plain_request(struct framing *framing, const char *bytes, size_t length)
{
    const char *end = length > 0 && bytes[0] == '{' ? memchr(bytes, '\0', length) : nullptr;

    if (end && !memchr(bytes, '\n', (size_t)(end - bytes)))
        *framing = (struct framing){.scanned = (size_t)(end - bytes), .has_text = true};
}

bool framing_next(struct framing *framing, const char *bytes, size_t length, bool at_end,
                  struct frame *frame)
{
    if (framing->scanned == 0)
        skip_plain_request(framing, bytes, length);
    for (; framing->scanned < length; framing->scanned++) {
        size_t next = framing->scanned + 1;

        if (bytes[framing->scanned] == '\0')
            return finish(framing, next, '\0', frame);
        if (!step(framing, bytes[framing->scanned]))
            continue;
        /* Some JSON writers end with a newline, before the caller's NUL. */
        if (next < length && bytes[next] == '\0')
            return finish(framing, next + 1, '\0', frame);
        return finish(framing, next, '\n', frame);
    }
    return at_end && length > 0 && finish(framing, length, '\n', frame);
}
