/* Which devices a request names, and on which it may be granted. */
#pragma once

#include "daemon/devices/environment.h"
#include "daemon/ledger/admission.h"
#include "proto/methods.h"

/* With a nullptr name, `*device` is nullptr, which stands for all. */
bool find_device(const struct table *table, const char *name, const struct device **device,
                 struct fault *fault);

/* All for a null list. Unknown names are passed over: a client's list can be a moment old. */
device_list devices_named(const struct table *table, string_list names, struct arena *arena);

/* Sets the demand's devices and any_one. Its taker and size are set. */
bool placement_choose(const struct ledger *ledger, const struct reserve_request *asked,
                      const struct user *caller, struct demand *demand, struct arena *arena,
                      struct fault *fault);
