/*
 * What the timers share. A timer reads a number of microseconds from its input, repeats its work
 * for that long and at least once, and prints a line: the nanoseconds that this burst lasted, then
 * those of each repeat. So the benchmark can make several timers take turns.
 */
#pragma once

#include <err.h>

#include "proto/basics.h"

struct work {
    const char *name;
    void (*timed)(void);
    /* These are not timed, and may be nullptr. */
    void (*before_all)(void);
    void (*before_thread)(void);
    void (*after_each)(void);
};

uint64_t now_ns(void);

/* Ends the program unless the text is a whole number. */
size_t parse_count(const char *text);

/* `works` ends with one that has no name. */
const struct work *work_named(const struct work *works, const char *name);

/* Runs bursts until the input ends. */
void time_work(const struct work *work, size_t n_threads);

/* The same in parts, for work that overlaps itself. burst_begin is false when the input ends. */
bool burst_begin(void);
/* Records a repeat that began then and has just ended. Returns whether to start another. */
bool burst_record(uint64_t began_ns);
void burst_end(void);
