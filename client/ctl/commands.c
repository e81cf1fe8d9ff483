/* Every command, in the order of --help. */
#include "client/ctl/command.h"

#define COMMANDS(...) ((const struct command *const[]){__VA_ARGS__, nullptr})

extern const struct command command_status, command_free, command_watch, command_limits,
    command_fit, command_explain, command_env;
extern const struct command command_run, command_reserve, command_resize, command_release,
    command_reservations;
extern const struct command command_verify, command_reload, command_rescan;
extern const struct command command_metrics, command_slurm_config, command_slurm_prolog,
    command_slurm_task_prolog, command_slurm_epilog, command_slurm_health, command_condor_cron,
    command_condor_inventory, command_grid_engine_sensor;

const struct command_group command_groups[] = {
    {"Device", COMMANDS(&command_status, &command_free, &command_watch, &command_limits,
                        &command_fit, &command_explain, &command_env)},

    {"Job", COMMANDS(&command_run, &command_reserve, &command_resize, &command_release,
                     &command_reservations)},

    {"Admin", COMMANDS(&command_verify, &command_reload, &command_rescan)},

    {"Cluster",
     COMMANDS(&command_metrics, &command_slurm_config, &command_slurm_prolog,
              &command_slurm_task_prolog, &command_slurm_epilog, &command_slurm_health,
              &command_condor_cron, &command_condor_inventory, &command_grid_engine_sensor)},

    {},
};

const struct command *const default_command = &command_status;
