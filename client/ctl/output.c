#include "client/ctl/output.h"

#include <errno.h>
#include <libsmartcols.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/ctl/command.h"
#include "proto/message.h"
#include "proto/text.h"

struct text_table {
    struct libscols_table *columns;
    struct libscols_line *last_row;
};

void *must(void *pointer)
{
    if (pointer)
        return pointer;
    fputs("gpumemctl: out of memory\n", stderr);
    _Exit(STATUS_FAILED);
}

PRINTF_LIKE(1, 0) static char *format_clean(const char *format, va_list arguments)
{
    char *text;

    return text_clean(must(vasprintf(&text, format, arguments) < 0 ? nullptr : text));
}

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *line = format_clean(format, arguments);
    va_end(arguments);
    puts(line);
    free(line);
}

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *line = format_clean(format, arguments);
    va_end(arguments);
    output_flush();
    fprintf(stderr, "gpumemctl: %s\n", line);
    free(line);
}

int print_json(struct json_object *parameters)
{
    size_t length;

    puts(must((void *)message_print(parameters, &length)));
    return STATUS_OK;
}

bool output_flush(void)
{
    /* stdio remembers that a write failed, but not why. */
    static int cause;

    if (fflush(stdout) != 0 && cause == 0)
        cause = errno;
    errno = cause != 0 ? cause : EIO;
    return !ferror(stdout);
}

struct short_text format_maybe_size(maybe_u64 size)
{
    return size.known ? format_size(size.value) : (struct short_text){"-"};
}

struct text_table *table_new(const char *const headings[])
{
    struct text_table *table = must(calloc(1, sizeof(*table)));

    table->columns = must(scols_new_table());
    /* An id that is cut to the terminal's width would be of no use. */
    scols_table_set_termforce(table->columns, SCOLS_TERMFORCE_NEVER);
    scols_table_set_column_separator(table->columns, "  ");
    for (const char *const *heading = headings; *heading; heading++) {
        bool right = **heading == '>';

        must(scols_table_new_column(table->columns, *heading + right, 0,
                                    right ? SCOLS_FL_RIGHT : 0));
    }
    return table;
}

/* Loading the locale takes longer than the rest of most commands, so it is done only if needed. */
static void prepare_to_measure(const char *text)
{
    static bool loaded;

    for (; *text && !loaded; text++) {
        loaded = (unsigned char)*text >= 0x80;
        if (loaded)
            setlocale(LC_CTYPE, "");
    }
}

void table_row(struct text_table *table, const char *const cells[])
{
    table->last_row = must(scols_table_new_line(table->columns, nullptr));
    for (size_t i = 0; i < scols_table_get_ncols(table->columns); i++) {
        char *cell = text_clean(must(strdup(cells[i] ? cells[i] : "-")));

        prepare_to_measure(cell);
        scols_line_refer_data(table->last_row, i, cell);
    }
}

void table_caption(struct text_table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    scols_line_set_userdata(table->last_row, format_clean(format, arguments));
    va_end(arguments);
}

static void print_lines(struct libscols_table *columns, char *text, int indent)
{
    struct libscols_iter *rows = must(scols_new_iter(SCOLS_ITER_FORWARD));
    struct libscols_line *row = nullptr; /* for the headings */

    do {
        char *line = strsep(&text, "\n");
        char *caption = row ? scols_line_get_userdata(row) : nullptr;
        int length = (int)strlen(line);

        while (length > 0 && line[length - 1] == ' ')
            length--;
        printf("%*s%.*s\n", indent, "", length, line);
        if (caption)
            printf("%*s%s\n", indent, "", caption);
        free(caption);
    } while (text && scols_table_next_line(columns, rows, &row) == 0);
    scols_free_iter(rows);
}

void table_print(struct text_table *table, int indent)
{
    char *text = nullptr;

    if (table->last_row) {
        scols_print_table_to_string(table->columns, &text);
        print_lines(table->columns, must(text), indent);
    }
    free(text);
    scols_unref_table(table->columns);
    free(table);
}
