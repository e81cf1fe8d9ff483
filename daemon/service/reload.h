/* Reads the config again, off the loop, since looking users up can be slow; then swaps it in. */
#pragma once

#include "daemon/service/state.h"

/* `call`, if not nullptr, is answered with the outcome. */
void reload_config(struct service *service, struct call *call);

/* Retries unknown users and groups: the new config is used only if it has fewer of them. */
void reload_names(struct service *service);
