/* Ties the ledger's books to the devices of a table, whatever those are called by now. */
#pragma once

#include "daemon/ledger/ledger.h"

/* A device that is gone keeps its books. One with a new id gains the old as an alias. */
void ledger_bind(struct ledger *ledger, struct table *table, const struct config *config);

void books_note_identity(struct books *books, const char *address, const char *named_by);
