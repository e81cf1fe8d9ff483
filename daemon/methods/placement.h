/* Which devices a Reserve request may be granted on. */
#pragma once

#include "daemon/ledger/admission.h"
#include "daemon/service/service.h"

/* Sets the demand's accounts and any_one. Its owner and parent are set. */
bool placement_choose(const struct service *service, struct call *call, struct demand *demand,
                      struct fault *fault);
