/* INI as people save it. Knows nothing of what the sections and keys mean. */
#pragma once

#include "daemon/config/place.h"

struct ini_setting {
    const char *key;
    char *value;
    /* A comment that starts with ';', which may have been meant as more of a list; or nullptr. */
    char *after_semicolon;
    bool semicolon_touches; /* no space stands between it and the value */
};

/* Each returns false, after refuse(), to stop the reading. The strings last for the call. */
struct syntax_handler {
    bool (*section)(void *context, char *header);
    bool (*setting)(void *context, const struct ini_setting *setting);
};

/* Cuts `text` up, and keeps place->line at the line that it is handing over. */
bool syntax_read(char *text, struct place *place, const struct syntax_handler *handler,
                 void *context);
