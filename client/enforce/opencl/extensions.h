/* Vendors' allocators, which a program reaches by function pointer and no dispatch table holds. */
#pragma once

#include "client/enforce/opencl/dispatch.h"

struct extension {
    const char *name;
    void *hook;
};

/* Each is ended by an entry with no name. */
extern const struct extension buffer_extensions[], image_extensions[], pointer_extensions[];
