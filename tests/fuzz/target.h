/* What every fuzz target is. libFuzzer drives it; in an ordinary build, replay.c does. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "proto/basics.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

struct bytes {
    const char *start;
    size_t length;
};

/* Cuts off what comes before the next `separator`, or all that is left. False if nothing is. */
static inline bool cut(struct bytes *rest, char separator, struct bytes *part)
{
    if (rest->length == 0)
        return false;

    const char *end = memchr(rest->start, separator, rest->length);
    size_t taken = end ? (size_t)(end - rest->start) + 1 : rest->length;

    *part = (struct bytes){rest->start, taken - (end != nullptr)};
    *rest = (struct bytes){rest->start + taken, rest->length - taken};
    return true;
}

/* Inputs with several parts start each with '@' and a character that says what it is. */
static inline bool cut_section(struct bytes *rest, char *tag, struct bytes *body)
{
    while (cut(rest, '@', body))
        if (body->length-- > 0) {
            *tag = *body->start++;
            return true;
        }
    return false;
}
