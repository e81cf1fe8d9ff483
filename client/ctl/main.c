/* gpumemctl: finds the command, checks its command line and runs it. */
#include <stdio.h>

#include "client/ctl/help.h"
#include "client/ctl/options.h"
#include "client/ctl/output.h"
#include "client/lib/environment.h"

static const struct command *find_command(struct invocation *invocation, const char *name)
{
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            if (same_text((*command)->name, name))
                return *command;
    die_usage(invocation, "there is no command \"%.200s\"", name);
}

[[noreturn]] static void finish_with_help(struct invocation *invocation, const char *topic)
{
    help_print(topic ? find_command(invocation, topic) : invocation->command);
    finish(invocation, STATUS_OK);
}

static void read_command_line(struct invocation *invocation, int argc, char **argv)
{
    options_read(invocation, argc, argv);

    char **words = invocation->operands.items;
    if (same_text(words[0], "help"))
        finish_with_help(invocation, words[1]);
    if (words[0]) {
        invocation->command = find_command(invocation, words[0]);
        options_read(invocation, (int)invocation->operands.count, words);
    }
    if (option_given(invocation, "help"))
        finish_with_help(invocation, nullptr);
    if (option_given(invocation, "version")) {
        puts("gpumemctl " PACKAGE_VERSION);
        finish(invocation, STATUS_OK);
    }
    if (!invocation->command)
        invocation->command = default_command;
    invocation->json = option_given(invocation, "json");
}

/* An optional value must be attached, so in "--wait 10s" the time is taken for an operand. */
static bool wait_lacks_time(const struct invocation *invocation)
{
    return option_given(invocation, "wait") && !option_text(invocation, "wait");
}

static void check_usage(struct invocation *invocation)
{
    const struct command *command = invocation->command;

    if (invocation->operands.count < command->least_operands)
        die_usage(invocation, "%s needs %s", command->name, command->operands);
    if (invocation->operands.count > command->most_operands)
        die_usage(invocation, "%s does not expect \"%.200s\"%s", command->name,
                  invocation->operands.items[command->most_operands],
                  wait_lacks_time(invocation) ? "; write a time as --wait=TIME" : "");
    if (invocation->json && command->no_json)
        die_usage(invocation, "%s has no --json", command->name);
    if (value_or(option_number(invocation, "timeout"), 1) == 0)
        die_usage(invocation, "--timeout must be above zero");
}

static void make_client(struct invocation *invocation)
{
    struct fault fault;
    const char *path = option_text(invocation, "socket");

    /* In the environment, so that it reaches the programs that a command starts. */
    if (path && !environment_set(SOCKET_VARIABLE, path, &fault))
        die(invocation, &fault);
    invocation->client = must(client_new(nullptr));
    client_set_timeout(invocation->client,
                       value_or(option_number(invocation, "timeout"), CLIENT_TIMEOUT_MS));
}

int main(int argc, char **argv)
{
    struct invocation invocation = {};

    read_command_line(&invocation, argc, argv);
    check_usage(&invocation);
    make_client(&invocation);
    finish(&invocation, invocation.command->run(&invocation));
}
