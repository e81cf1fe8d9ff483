/* Reads the config again, off the loop, since looking users up can be slow; then swaps it in. */
#pragma once

#include "daemon/service/service.h"

/* `call`, if not NULL, is answered with the outcome. */
void reload_config(struct service *service, struct call *call);

/* A reload that nobody asked for: it takes effect only if more of the named users are known. */
void reload_names(struct service *service);
