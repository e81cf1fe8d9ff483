/* Loads one config file, whatever lies at its path. */
#pragma once

#include "daemon/config/place.h"

#define CONFIG_FILE_MAX (8 * MIB)

/* The text of the file at `place`, which holds no NUL, to be freed; or nullptr after refuse(). */
char *config_file_load(const struct place *place);
