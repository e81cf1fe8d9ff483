/* What the files behind <gpumem.h> share. */
#pragma once

#pragma GCC visibility push(default)
#include "client/lib/gpumem.h"
#pragma GCC visibility pop

#include "client/lib/self.h"

struct gpumem {
    struct client *client;
};

/* These two set this thread's last error, and return its status. */
gpumem_status report(const struct fault *fault);
gpumem_status report_as(gpumem_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* Checks the handle, and empties the place for a result. */
#define BEGIN(service, result, fault)                                                     \
    (require(result, "the place for the result", fault) && (*(result) = nullptr, true) && \
     require(service, "the handle", fault))

bool require(const void *argument, const char *what, struct fault *fault);

/* nullptr passes. The daemon would refuse the whole request for text that is not UTF-8. */
bool require_printable(const char *text, const char *what, struct fault *fault);

/* The codec would quietly lower a size that the wire cannot carry. */
bool require_size(uint64_t size, struct fault *fault);
