/* Logs what is new about the devices, and nothing that was already said. */
#pragma once

#include "daemon/devices/history.h"

/* `old` is NULL for the first table. */
void news_of_table(const struct table *old, const struct table *table);

/* The card has a driver version that it did not have before. */
void news_of_driver(const struct card *card, const struct memo *memo, bool voids_proof);
