/* The JSON file that says what a simulated library is. tests/support/harness writes it. */
#pragma once

#include "proto/basics.h"

#include <json.h>

#define EXPORT __attribute__((visibility("default")))

/* Reads LIBRARY.json afresh, so each copy of a library can be a different driver. */
json_object *description_read(void);

/* A key that is missing or null reads as nullptr, 0 or false. */
json_object *member(json_object *object, const char *key);
const char *text_of(json_object *object, const char *key);
uint64_t number_of(json_object *object, const char *key);
bool flag_of(json_object *object, const char *key);

/*
 * Adds "PID POINT" to the file of events, then does what the description's faults say for that
 * point. Returns the error code to give, or 0.
 */
int reach(json_object *description, const char *point);

/* For a simulation that cannot go on: the test is wrong, not the product. */
[[noreturn]] void give_up(const char *what);

/* Zeroed, and never nullptr. */
void *allocate(size_t size);

void sleep_ms(uint64_t milliseconds);
