/* The lists of match_user and match_group. */
#pragma once

#include "daemon/config/place.h"
#include "daemon/devices/config.h"

enum account_kind {
    ACCOUNT_USER,
    ACCOUNT_GROUP
};

/* Cuts `list` up and adds it to `names`. Unknown names go to config->unknown_names too. */
bool names_add(struct name_list *names, enum account_kind kind, char *list, struct config *config,
               const struct place *place);
