/* Keeps each card's figures and proofs in STATE_DIR/proofs, across reboots. */
#pragma once

#include "daemon/devices/history.h"
#include "daemon/store/store.h"

bool history_store_open(struct store *store, const char *state_dir, struct history *history,
                        struct fault *fault);
bool history_store_put(struct store *store, const struct driver_record *record,
                       struct fault *fault);
