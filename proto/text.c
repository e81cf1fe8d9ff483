#include "proto/text.h"

/*
 * Decodes one character and returns its length, or 0 if it is malformed. libc's decoder follows
 * the locale, which a library may not set, and json-c's lets overlong forms through.
 */
static size_t decode(const char *text, size_t available, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;

    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

bool text_is_utf8(const char *text, size_t length)
{
    for (size_t at = 0, step; at < length; at += step) {
        uint32_t code;
        step = decode(text + at, length - at, &code);
        if (step == 0)
            return false;
    }
    return true;
}

/* The length of the printable character at `text`, or 0. A NUL stops the decoder in time. */
static size_t printable_length(const char *text)
{
    uint32_t code;
    size_t length = decode(text, SIZE_MAX, &code);
    bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

    return control || layout ? 0 : length;
}

static size_t printable_span(const char *text)
{
    size_t span = 0;

    for (size_t step; (step = printable_length(text + span)) > 0;)
        span += step;
    return span;
}

bool text_is_printable(const char *text)
{
    return text[printable_span(text)] == '\0';
}

char *text_clean(char *text)
{
    for (char *at = text + printable_span(text); *at; at += printable_span(at))
        *at = '?';
    return text;
}

char *text_trim(char *text)
{
    static const char blanks[] = " \t\r\n\v\f";

    text += strspn(text, blanks);
    for (size_t end = strlen(text); end > 0 && strchr(blanks, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}
