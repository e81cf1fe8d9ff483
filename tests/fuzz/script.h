/*
 * Takes the place of daemon/sources/helper.c, with helpers that say what a script tells them to.
 * Its sections are @0 to @5 for one driver's trials (a missing one repeats @0), @b for a second
 * driver, @n for NVML, @s for the sampler and @v for the verifier.
 */
#pragma once

#include "tests/fuzz/target.h"

/* Three cards, one for each way of measuring. */
extern const struct bytes usual_script;

/* The script must last until it is replaced. */
void script_use(struct bytes script);

/* Lets one helper speak. False if none has anything to say. */
bool script_advance(void);
