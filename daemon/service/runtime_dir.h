/* The runtime folder: keeping other daemons out of it, and surviving its loss. */
#pragma once

#include "daemon/service/state.h"

/* With the state folder, which holds its backup. */
bool runtime_dir_claim(struct service *service, struct fault *fault);

/* Stops the loop if the folder, or the ledger in it, is deleted. */
void runtime_dir_watch(struct service *service);

/* If the ledger's backup could not be written, has that tried again. */
void runtime_dir_mend_backup(struct service *service);

/* At the end. Saves what the next start needs of deleted files; true if the folder was lost. */
bool runtime_dir_rescue(struct service *service);
