/* Replaces a file so that no reader sees half of it. */
#pragma once

#include "proto/fault.h"

/* The file is left readable by all. */
bool replace_file(const char *path, const char *text, size_t length, struct fault *fault);
