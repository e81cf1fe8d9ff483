/* The environment in which a job's programs are held to their reservation. */
#pragma once

#include "client/ctl/command.h"

/*
 * Joins the reservation, and changes this process's own environment into the job's. `shown` holds
 * the ids of the only devices that the job may see; empty leaves the visibility variables as they
 * are. Returns the variables that changed, with a nullptr value for one that was unset. It says on
 * standard error what will not be held, and exits if nothing can be.
 */
string_map job_environment(struct invocation *invocation, const char *reservation,
                           string_list shown);
