/*
 * Finds where a request ends: at a NUL, as Varlink has it; or, for socat and nc, at a newline
 * outside any object, or at the end of input. It looks at each byte once.
 */
#pragma once

#include "proto/basics.h"

#define REQUEST_MOST (64 * KIB)

/* Zeroed at the start of a request. */
struct framing {
    size_t scanned;
    size_t depth;
    bool in_string;
    bool escaped;
    bool has_text;
};

struct frame {
    size_t length;   /* of the request; 0 if it is only blanks, which get no reply */
    size_t consumed; /* with its ending */
    char ending;     /* for the reply */
};

/* `bytes` starts at the request, and may have grown since the last call. */
bool framing_next(struct framing *framing, const char *bytes, size_t length, bool at_end,
                  struct frame *frame);
