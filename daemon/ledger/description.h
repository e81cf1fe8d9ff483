/* Reservations and jobs as clients are told about them. */
#pragma once

#include "daemon/ledger/ledger.h"
#include "proto/methods.h"

struct reservation_info reservation_describe(const struct reservation *reservation,
                                             struct arena *arena);

/* By its first reservation; or, if it has none, as an elastic one. */
struct reservation_info job_describe(const struct job *job, struct arena *arena);

struct reservations_reply ledger_describe(const struct ledger *ledger, struct arena *arena);
