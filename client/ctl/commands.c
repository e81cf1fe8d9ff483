/* Every command, in the order of --help. */
#include "client/ctl/command.h"

#define COMMANDS(...) ((const struct command *const[]){__VA_ARGS__, NULL})

extern const struct command command_status, command_free, command_watch, command_limits,
    command_fit, command_explain, command_env;
extern const struct command command_run, command_reserve, command_resize, command_release,
    command_reservations;
extern const struct command command_verify, command_reload, command_rescan;

const struct command_group command_groups[] = {
    {"Device", COMMANDS(&command_status, &command_free, &command_watch, &command_limits,
                        &command_fit, &command_explain, &command_env)},

    {"Job", COMMANDS(&command_run, &command_reserve, &command_resize, &command_release,
                     &command_reservations)},

    {"Admin", COMMANDS(&command_verify, &command_reload, &command_rescan)},

    {0},
};

const struct command *const default_command = &command_status;
