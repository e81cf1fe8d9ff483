/* A reservation as clients are told about it. */
#pragma once

#include "daemon/ledger/ledger.h"

struct reservation_info lease_describe(const struct lease *lease, uint64_t now_ms,
                                       struct arena *arena);

/* The names of the APIs whose enforcement has attached. */
string_list lease_enforced_apis(const struct lease *lease, struct arena *arena);
