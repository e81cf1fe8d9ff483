/* Makes this process look, to whoever started it, like the command that it runs. */
#pragma once

#include "client/ctl/command.h"

/* Runs the operands, passes signals on to them, and ends as they do. */
[[noreturn]] void relay_for_command(struct invocation *invocation);
