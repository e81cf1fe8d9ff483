/* Looks into the libraries that the process has loaded. */
#pragma once

#include "proto/basics.h"

/* Whether the library that holds `address` has this string among its constants. */
bool segments_mention(const void *address, const char *text);

/* Stores a pointer, even where the dynamic linker has made the page read-only. Sets errno. */
bool segments_write(void **place, void *value);
