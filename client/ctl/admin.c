/* gpumemctl reload and rescan */
#include <stdio.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"

/* Either can reveal a problem, such as a rule that matches nothing or a driver that fails. */
static int send_command(struct invocation *invocation, const struct method *method,
                        const char *done)
{
    struct json_object *parameters = ask(invocation, method, nullptr, nullptr);

    if (invocation->json)
        return print_json(parameters);

    const struct devices_reply *table = &ask_visibility(invocation)->table;
    printf("%s; serving %zu device%s.\n", done, table->devices.count,
           table->devices.count == 1 ? "" : "s");
    print_problems(table->problems);
    return STATUS_OK;
}

static int run_reload(struct invocation *invocation)
{
    return send_command(invocation, &method_reload, "Reloaded the policy");
}

const struct command command_reload = {
    .name = "reload",
    .summary = "read the config files again",
    .details = "Makes the daemon read its config files again. If one is wrong, this says where\n"
               "and why, the exit status is 7, and the old policy stays. No reservation is\n"
               "revoked. For admins.\n",
    .examples = "sudo gpumemctl reload\n",
    .run = run_reload,
};

static int run_rescan(struct invocation *invocation)
{
    return send_command(invocation, &method_rescan, "Probed the drivers");
}

const struct command command_rescan = {
    .name = "rescan",
    .summary = "probe the drivers again",
    .details = "Makes the daemon probe every driver again, as is needed after one is installed\n"
               "or updated, and waits until all have answered or timed out. For admins.\n",
    .examples = "sudo gpumemctl rescan\n",
    .run = run_rescan,
};
