/* INI as people save it. Knows nothing of what the sections and keys mean. */
#pragma once

#include "daemon/config/place.h"

/* Each returns false, after refuse(), to stop the reading. The strings last for the call. */
struct syntax_handler {
    bool (*section)(void *context, char *header);
    bool (*assignment)(void *context, const char *key, char *value);
};

/* Cuts `text` up, and keeps place->line at the line that it is handing over. */
bool syntax_read(char *text, struct place *place, const struct syntax_handler *handler,
                 void *context);
