/* Every key: where it may stand, and what its value means. */
#pragma once

#include "daemon/config/syntax.h"

enum section {
    SECTION_NONE = 0,
    SECTION_DEFAULTS = 1 << 0,
    SECTION_DEVICE = 1 << 1,
    SECTION_DAEMON = 1 << 2,
};

/* The line and the section that are being read. */
struct cursor {
    struct config *config;
    struct place place;
    enum section section;
    struct rule *rule; /* nullptr outside [defaults] and [device] */
};

/* "file:line", in the config's arena. */
origin cursor_origin(const struct cursor *cursor);

/* Stores the setting, whose text it may cut up, in the cursor's section. */
bool key_assign(struct cursor *cursor, const struct ini_setting *setting);
