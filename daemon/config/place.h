/* A line of a config file, and how to report a mistake in it. */
#pragma once

#include "daemon/devices/config.h"
#include "proto/fault.h"

struct place {
    const char *path;
    size_t line; /* 0 for the file as a whole */
    struct fault *fault;
};

/* Quotes the admin's text in a message, briefly enough that the advice after it still fits. */
#define QUOTED "\"%.80s\""

/* Sets FAULT_INVALID_CONFIG to "file:line: ...", and returns false. */
bool refuse(const struct place *place, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds "file:line: ..." to the config's warnings. */
void warn_at(const struct place *place, struct config *config, const char *format, ...)
    PRINTF_LIKE(3, 4);
