/* Puts measured use into the ledger, with each process's counted to its job. */
#pragma once

#include "daemon/ledger/ledger.h"

/* `sample` is nullptr if the sampler gave none. */
void measurement_book(struct ledger *ledger, const struct device *device,
                      const struct sample *sample, uint64_t taken_ms);
