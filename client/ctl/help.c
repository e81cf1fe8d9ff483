#include "client/ctl/help.h"

#include <stdio.h>

#include "client/ctl/options.h"

static const char overview_end[] =
    "\nExamples:\n"
    "  gpumemctl\n"
    "  gpumemctl free --json\n"
    "  gpumemctl run --memory 8G --wait -- ./train\n"
    "\nExit status:\n"
    "  0 success        3 gpumemd is down or not ready     6 permission denied\n"
    "  1 other failure  4 no such device or reservation    7 invalid config\n"
    "  2 wrong usage    5 not enough memory, over a limit  8 verify declined\n"
    "\nA device is named by its id, UUID or PCI address. Write sizes as 12G or 1.5GiB\n"
    "(all binary), and times as 30s, 5m or 2h. For more, see\n"
    "`gpumemctl COMMAND --help` and gpumemctl(1).\n";

static void print_options(const struct command_option *option, bool json)
{
    for (; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'};
        char form[64];

        if (!json && same_text(option->name, "json"))
            continue;
        snprintf(form, sizeof(form), option->kind == OPTION_WAIT ? "--%s[=%s]" : "--%s %s",
                 option->name, option->value ? option->value : "");
        printf("  %-3s %-17s %s\n", option->letter ? letter : "", form, option->help);
    }
}

static void print_indented(const char *lines)
{
    while (*lines) {
        int length = (int)strcspn(lines, "\n");

        printf("  %.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_overview(void)
{
    printf("Usage: gpumemctl [OPTION]... [COMMAND [ARGUMENT]...]\n\n"
           "Shows what memory each GPU has, what a program may use and what is free, and\n"
           "reserves it. The default command is %s.\n",
           default_command->name);
    for (const struct command_group *group = command_groups; group->title; group++) {
        printf("\n%s commands:\n", group->title);
        for (const struct command *const *command = group->commands; *command; command++)
            printf("  %-20s  %s\n", (*command)->name, (*command)->summary);
    }
    printf("\nOptions:\n");
    print_options(common_options, true);
    fputs(overview_end, stdout);
}

void help_print(const struct command *command)
{
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: gpumemctl %s [OPTION]...%s%s\n\n%s\nOptions:\n", command->name,
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->details);
    print_options(command->options, true);
    print_options(common_options, !command->no_json);
    printf("\nExamples:\n");
    print_indented(command->examples);
}
