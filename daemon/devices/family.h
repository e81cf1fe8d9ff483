/* What is known about each family of drivers, and the variables that some of them read. */
#pragma once

#include "daemon/devices/observations.h"
#include "daemon/devices/vendor.h"

/* The most that a 32-bit size_t holds, kept aligned. */
#define MOST_IN_32_BITS (4 * GIB - MIB)

struct driver_family {
    const char *name;
    /* Shell patterns for the platform's name and the driver's version. */
    const char *platform;
    const char *version;
    /* Device memory that a context takes: an estimate, until a proof measures it. */
    uint64_t overhead;
    uint64_t overhead_per_compute_unit;
    /* The driver's own ceiling in a 32-bit program, if its pointers follow the program's. */
    uint64_t most_in_32_bit_program;
    bool may_read_variables; /* so it is probed again with them set */
    bool reports_free;       /* its total is what is free when it starts */
    bool proof_may_raise;    /* a buffer above its stated maximum is worth trying */
    bool host_pointers_take_device_memory;
    bool host_pointers_escape_limits;
    const char *cap_note; /* why its largest buffer can be well below the heap */
};

/* Never nullptr: the last family matches every driver. The earliest family gives a device its name.
 */
const struct driver_family *family_of(const struct probed_device *seen);

enum {
    VARIABLE_HEAP,
    VARIABLE_MAX_ALLOC,
    VARIABLE_SINGLE_ALLOC,
    VARIABLE_64BIT,
    N_VARIABLES
};

struct driver_variable {
    const char *name;
    const char *open;   /* asks for everything */
    const char *closed; /* asks for little, to see whether the driver reads it */
};

extern const struct driver_variable driver_variables[N_VARIABLES];

/* The environments in which a driver is probed: none set, all open, then each closed in turn. */
enum {
    TRIAL_UNTOUCHED,
    TRIAL_UNLOCKED,
    TRIAL_FIRST_CLOSED,
    N_TRIALS = TRIAL_FIRST_CLOSED + N_VARIABLES
};

/* nullptr if the trial leaves that variable unset. */
const char *trial_value(size_t trial, size_t variable);
