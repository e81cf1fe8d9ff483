/* The lists of match_user and match_group. */
#pragma once

#include "daemon/config/place.h"

enum account_kind {
    ACCOUNT_USER,
    ACCOUNT_GROUP
};

/* Cuts `list` up and adds it to `names`. Warns of unknown names, and of names in `comment`. */
bool names_add(struct name_list *names, enum account_kind kind, char *list, char *comment,
               struct config *config, const struct place *place);
