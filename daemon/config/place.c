#include "daemon/config/place.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/text.h"

/* The end of a longer path is shown, so that the cause fits beside it. */
#define PATH_SHOWN 500

bool refuse(const struct place *place, const char *format, ...)
{
    char cause[sizeof(place->fault->message)];
    const char *path = place->path + sub_capped(strlen(place->path), PATH_SHOWN);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    if (place->line == 0)
        return fail(place->fault, FAULT_INVALID_CONFIG, "%s: %s", path, cause);
    return fail(place->fault, FAULT_INVALID_CONFIG, "%s:%zu: %s", path, place->line, cause);
}

void warn_at(const struct place *place, struct config *config, const char *format, ...)
{
    char cause[sizeof(place->fault->message)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    *ARENA_APPEND(&config->arena, config->warnings) =
        text_clean(arena_printf(&config->arena, "%s:%zu: %s", place->path, place->line, cause));
}
