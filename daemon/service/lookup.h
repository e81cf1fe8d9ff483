/* Finds a user's groups off the loop, since a directory server can take seconds to answer. */
#pragma once

#include "daemon/service/state.h"

/* Fills in the user's groups, in the call's arena, and calls its `resume`; or fails the call. */
void lookup_groups(struct service *service, struct call *call, struct user *user);
