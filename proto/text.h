/* Keeps other people's text harmless in JSON, logs and terminals. */
#pragma once

#include "proto/basics.h"

/* Well-formed UTF-8: no overlong form, surrogate or value above U+10FFFF. */
bool text_is_utf8(const char *text, size_t length);

/* UTF-8 with no control character, line separator or change of writing direction. */
bool text_is_printable(const char *text);

/* Replaces each byte of what is not printable with '?', in place. Returns `text`. */
char *text_clean(char *text);

/* Cuts white space off both ends, in place. Returns the new start. */
char *text_trim(char *text);
