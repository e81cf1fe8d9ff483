/* Reads the command line. */
#pragma once

#include "client/ctl/command.h"

/* Those that every command takes, before its name or after. */
extern const struct command_option *const common_options;

/*
 * Reads the options of the invocation's command, or with none chosen yet only the common ones, and
 * leaves the rest as operands. argv[0] is passed over.
 */
void options_read(struct invocation *invocation, int argc, char **argv);
