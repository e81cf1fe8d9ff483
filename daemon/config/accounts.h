/* The lists of match_user and match_group. */
#pragma once

#include "daemon/config/place.h"
#include "daemon/devices/config.h"

enum account_kind {
    ACCOUNT_USER,
    ACCOUNT_GROUP
};

/* Cuts `list` up and adds it to `accounts`. Unknown names go to config->unknown_accounts too. */
bool accounts_add(struct accounts *accounts, enum account_kind kind, char *list,
                  struct config *config, const struct place *place);
