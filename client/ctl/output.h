/* What gpumemctl prints. Whatever could steer a terminal is replaced on the way. */
#pragma once

#include "proto/basics.h"
#include "proto/units.h"

struct json_object;

/* Exits if `pointer` is nullptr, for lack of memory. */
void *must(void *pointer);

/* A line on standard output. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* A line on standard error, after the program's name. */
void complain(const char *format, ...) PRINTF_LIKE(1, 2);

/* One line. Returns STATUS_OK, so that a command can end with it. */
int print_json(struct json_object *parameters);

/* False, with errno set, if any of the output so far was not written. */
bool output_flush(void);

/* An unknown size is "-". */
struct short_text format_maybe_size(maybe_u64 size);

/* Aligned columns. A heading that starts with '>' aligns its column to the right. */
struct text_table;

#define TABLE(...) table_new((const char *const[]){__VA_ARGS__, nullptr})
struct text_table *table_new(const char *const headings[]);

/* One cell for each column; a nullptr one is "-". */
#define TABLE_ROW(table, ...) table_row(table, (const char *const[]){__VA_ARGS__})
void table_row(struct text_table *table, const char *const cells[]);

/* A line beneath the last row, outside the columns. */
void table_caption(struct text_table *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints it, unless it has no rows, and frees it. */
void table_print(struct text_table *table, int indent);
