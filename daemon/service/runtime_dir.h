/* The runtime folder: keeping other daemons out of it, and surviving its loss. */
#pragma once

#include "daemon/service/state.h"

bool runtime_dir_claim(struct service *service, struct fault *fault);

/* Stops the loop if the folder, or the ledger in it, is deleted. */
void runtime_dir_watch(struct service *service);

/* If that has happened, saves the ledger for the next start, and returns true. */
bool runtime_dir_rescue(struct service *service);
