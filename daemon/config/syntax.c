#include "daemon/config/syntax.h"

#include "proto/text.h"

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
static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");

    *rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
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
 * Cuts off a comment: a sign outside quotes that is not in the middle of a word. A quote opens only
 * at the start of a word, so that O'Brien needs no care. False if one is left open.
 */
static bool cut_comment(struct ini_setting *setting)
{
    const char *after_quote = nullptr;

    for (char *at = setting->value; *at; at++) {
        bool after_gap = at == setting->value || at[-1] == ' ' || at[-1] == ',';

        if (is_comment_sign(*at) && (after_gap || at == after_quote || at[1] == ' ' || !at[1])) {
            setting->after_semicolon = *at == ';' ? text_trim(at + 1) : nullptr;
            setting->semicolon_touches = !after_gap;
            *at = '\0';
            break;
        }
        if (is_quote(*at) && after_gap) {
            if (!(at = strchr(at + 1, *at)))
                return false;
            after_quote = at + 1;
        }
    }
    return true;
}

static char *unquote(char *value)
{
    char *closing = is_quote(*value) ? strchr(value + 1, *value) : nullptr;

    if (!closing || closing[1] != '\0')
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

static bool read_header(const struct place *place, char *line, char **header)
{
    char *closing = strchr(line, ']');

    if (!closing)
        return refuse(place, "the section header " QUOTED " is not closed; end it with ]", line);

    const char *after = text_trim(closing + 1);
    if (*after && !is_comment_sign(*after))
        return refuse(place,
                      QUOTED " follows the section header; give it a line of its "
                             "own, or start a comment with #",
                      after);
    *closing = '\0';
    *header = text_trim(line + 1);
    return check_printable(place, *header);
}

static bool read_setting(const struct place *place, char *line, struct ini_setting *setting)
{
    char *sign = line + strcspn(line, "=:#;");

    if (*sign != '=' && *sign != ':')
        return refuse(place,
                      QUOTED " is not a setting; write KEY = VALUE on "
                             "one line, or start a comment with #",
                      line);
    *sign = '\0';
    *setting = (struct ini_setting){.key = text_trim(line), .value = sign + 1};
    if (!cut_comment(setting))
        return refuse(place, "a quote in the value of %.80s is not closed; close it", setting->key);
    setting->value = unquote(text_trim(setting->value));
    if (starts_with(setting->value, "\u201c") || starts_with(setting->value, "\u2018") ||
        starts_with(setting->value, "\u201e"))
        return refuse(place, "the value of %.80s is in typographic quotes; write \" or none",
                      setting->key);
    return check_printable(place, setting->value);
}

bool syntax_read(char *text, struct place *place, const struct syntax_handler *handler,
                 void *context)
{
    bool good = true;

    while (good && *text) {
        char *line = take_line(&text), *header = nullptr;
        struct ini_setting setting;

        place->line++;
        if (*line == '[')
            good = read_header(place, line, &header) && handler->section(context, header);
        else if (*line && !is_comment_sign(*line))
            good = read_setting(place, line, &setting) && handler->setting(context, &setting);
    }
    return good;
}
