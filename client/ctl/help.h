/* --help, made from the table of commands. The shell's completion reads it too. */
#pragma once

#include "client/ctl/command.h"

/* With nullptr, the overview. */
void help_print(const struct command *command);
