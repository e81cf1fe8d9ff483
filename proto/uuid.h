/* The one way that a UUID is written. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define UUID_SIZE 16
#define UUID_LENGTH 36
#define UUID_TEXT_SIZE (UUID_LENGTH + 1)

static inline void uuid_print(const uint8_t uuid[UUID_SIZE], char text[UUID_TEXT_SIZE])
{
    for (size_t i = 0; i < UUID_SIZE; i++)
        text += sprintf(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
}
