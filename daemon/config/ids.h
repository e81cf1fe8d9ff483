/* The device ids of match_id and same_as. */
#pragma once

#include "daemon/config/place.h"

bool pattern_check_length(const char *pattern, const struct place *place);

/* Adds at least one id or pattern to `ids`, from a list or from a line of nvidia-smi -L. */
bool ids_add(string_list *ids, const char *list, struct config *config, const struct place *place);
