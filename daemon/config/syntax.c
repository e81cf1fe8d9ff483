/*
 * inih's line buffer holds 200 bytes, and it takes what does not fit for a new line. So the lines
 * are cut here, inih sees only the start of each assignment, and the value is read from the whole.
 */
#include "daemon/config/syntax.h"

#include <ini.h>

#include "proto/text.h"

struct scanner {
    char *rest;
    char *assignment; /* the line that inih has been given, until it reports its key */
    bool failed;
    struct place *place;
    const struct syntax_handler *handler;
    void *context;
};

/* What comes along from web pages and word processors, and the BOM of each of joined files. */
static const struct {
    const char *text;
    bool is_space;
} invisibles[] = {
    {"\t", true}, {"\u00a0", true}, {"\u202f", true}, {"\u200b", false}, {"\ufeff", false},
};

/* Leaves plain spaces as the only blanks, in place. */
static char *tidy(char *line)
{
    char *to = line;

    for (const char *from = line; *from;) {
        size_t i = 0;

        while (i < COUNT_OF(invisibles) && !starts_with(from, invisibles[i].text))
            i++;
        if (i == COUNT_OF(invisibles)) {
            *to++ = *from++;
            continue;
        }
        from += strlen(invisibles[i].text);
        if (invisibles[i].is_space)
            *to++ = ' ';
    }
    *to = '\0';
    return text_trim(line);
}

/* A line ends in LF, CRLF or CR. */
static char *take_line(struct scanner *scanner)
{
    char *line = scanner->rest;
    char *end = line + strcspn(line, "\r\n");

    scanner->rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
    scanner->place->line++;
    *end = '\0';
    return tidy(line);
}

static bool is_comment_sign(char letter)
{
    return letter == '#' || letter == ';';
}

static bool is_quote(char letter)
{
    return letter == '"' || letter == '\'';
}

/*
 * Cuts off a comment: a sign outside quotes, with a space or nothing on either side of it. A quote
 * opens only at the start of a word, so that O'Brien needs no care. False if one is left open.
 */
static bool cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        bool after_gap = at == text || at[-1] == ' ' || at[-1] == ',';

        if (is_comment_sign(*at) && (after_gap || at[1] == ' ' || at[1] == '\0')) {
            *at = '\0';
            break;
        }
        if (is_quote(*at) && after_gap && !(at = strchr(at + 1, *at)))
            return false;
    }
    return true;
}

static char *unquote(char *value)
{
    char *closing = is_quote(*value) ? strchr(value + 1, *value) : NULL;

    if (!closing || (closing[1] != '\0' && !is_comment_sign(closing[1])))
        return value;
    *closing = '\0';
    return text_trim(value + 1);
}

static bool check_printable(const struct place *place, const char *text)
{
    return text_is_printable(text) ||
           refuse(place,
                  QUOTED " holds a control character or is not UTF-8; retype it, and save "
                         "the file as UTF-8",
                  text);
}

static bool read_header(struct scanner *scanner, char *line)
{
    char *closing = strchr(line, ']');

    if (!closing)
        return refuse(scanner->place, "the section header " QUOTED " is not closed; end it with ]",
                      line);

    const char *after = text_trim(closing + 1);
    if (*after && !is_comment_sign(*after))
        return refuse(scanner->place,
                      QUOTED " follows the section header; give it a line of its "
                             "own, or start a comment with #",
                      after);
    *closing = '\0';
    return check_printable(scanner->place, line + 1) &&
           scanner->handler->section(scanner->context, text_trim(line + 1));
}

static bool read_value(struct scanner *scanner, const char *key, char *value)
{
    if (!cut_comment(value))
        return refuse(scanner->place, "a quote in the value of %s is not closed; close it", key);
    value = unquote(text_trim(value));
    if (starts_with(value, "\u201c") || starts_with(value, "\u2018") ||
        starts_with(value, "\u201e"))
        return refuse(scanner->place, "the value of %s is in typographic quotes; write \" or none",
                      key);
    return check_printable(scanner->place, value) &&
           scanner->handler->assignment(scanner->context, key, value);
}

static int on_key(void *user, const char *section, const char *key, const char *cut_value)
{
    struct scanner *scanner = user;
    char *value = strpbrk(scanner->assignment, "=:") + 1;

    (void)section;
    (void)cut_value;
    scanner->assignment = NULL;
    scanner->failed = !read_value(scanner, key, value);
    return !scanner->failed;
}

/* Aligned files have any number of spaces before the "=": one is enough for inih. */
static void copy_start(char *buffer, size_t size, const char *line)
{
    size_t length = 0;

    for (; *line && length + sizeof("\r\n") < size; line++)
        if (line[0] != ' ' || line[1] != ' ')
            buffer[length++] = *line;
    buffer[length] = '\0';
}

static char *next_assignment(char *buffer, int size, void *stream)
{
    struct scanner *scanner = stream;

    if (scanner->assignment)
        scanner->failed = !refuse(scanner->place,
                                  QUOTED " is not a setting; write KEY = VALUE on "
                                         "one line, or start a comment with #",
                                  scanner->assignment);
    while (!scanner->failed && *scanner->rest) {
        char *line = take_line(scanner);

        if (*line == '[') {
            scanner->failed = !read_header(scanner, line);
        } else if (*line && !is_comment_sign(*line)) {
            scanner->assignment = line;
            copy_start(buffer, (size_t)size, line);
            return buffer;
        }
    }
    return NULL;
}

bool syntax_read(char *text, struct place *place, const struct syntax_handler *handler,
                 void *context)
{
    struct scanner scanner = {.rest = text, .place = place, .handler = handler, .context = context};

    /* Whatever inih refuses shows as an assignment whose key never came. */
    ini_parse_stream(next_assignment, &scanner, on_key, &scanner);
    return !scanner.failed;
}
