/* uthash and utlist, under the daemon's rule for failed allocations. */
#pragma once

#include "daemon/base/memory.h"

#define uthash_fatal(message) must(nullptr)

#include <uthash.h>
#include <utlist.h>
