#include "client/ctl/cluster/slurm/scontrol.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/output.h"
#include "proto/text.h"

char *keep(struct invocation *invocation, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = must(length < 0 ? nullptr : text);

    char *kept = memcpy(allocate(invocation, (size_t)length + 1, 1), text, (size_t)length + 1);
    free(text);
    return kept;
}

maybe_u64 parse_digits(const char *text)
{
    if (!text || !*text || strspn(text, "0123456789") < strlen(text))
        return UNKNOWN;

    uint64_t number = strtoull(text, nullptr, 10);
    return number <= WIRE_INT_MAX ? known(number) : UNKNOWN;
}

const char *slurm_node(struct invocation *invocation)
{
    char host[HOST_NAME_MAX + 1] = "";
    const char *node = option_text(invocation, "node");

    if (!node)
        node = getenv("SLURMD_NODENAME");
    if (!node) {
        gethostname(host, sizeof(host) - 1);
        node = keep(invocation, "%.*s", (int)strcspn(host, "."), host);
    }
    if (!*node || strpbrk(node, " #\"\\") || !text_is_printable(node))
        die_usage(invocation, "\"%.200s\" is not a node's name", node);
    return node;
}

uint64_t slurm_number(struct invocation *invocation, const char *variable)
{
    maybe_u64 number = parse_digits(getenv(variable));

    if (!number.known)
        die_usage(invocation, "$%s holds no number; this command is for Slurm to run", variable);
    return number.value;
}

/* An admin's own defaults, such as SQUEUE_USERS, would hide jobs that still run. */
static char **without_defaults(struct invocation *invocation)
{
    size_t count = 0;

    while (environ[count])
        count++;

    char **kept = allocate(invocation, count + 1, sizeof(*kept));
    for (char **from = environ, **to = kept; *from; from++)
        if (!starts_with(*from, "SQUEUE_") && !starts_with(*from, "SINFO_"))
            *to++ = *from;
    return kept;
}

/* Returns 0 or an errno value. */
static int run_into(const char *const argv[], char **environment, int output, int errors,
                    int *status)
{
    posix_spawn_file_actions_t actions;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);

    int error = posix_spawnp(&child, argv[0], &actions, nullptr, (char *const *)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0 && TEMP_FAILURE_RETRY(waitpid(child, status, 0)) < 0)
        error = errno;
    return error;
}

/* Closes `fd`. */
static char *take_contents(struct invocation *invocation, int fd)
{
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    char *text = allocate(invocation, size > 0 ? (size_t)size + 1 : 1, 1);

    if (size > 0 && pread(fd, text, (size_t)size, 0) != size)
        *text = '\0';
    close(fd);
    return text;
}

static char *run_for(struct invocation *invocation, const char *const argv[], int stream,
                     struct fault *fault)
{
    int output = memfd_create("output", MFD_CLOEXEC);
    int errors = memfd_create("errors", MFD_CLOEXEC);
    int status = 0;
    int error = output < 0 || errors < 0
                    ? errno
                    : run_into(argv, without_defaults(invocation), output, errors, &status);
    char *printed = take_contents(invocation, output);
    char *complaint = take_contents(invocation, errors);

    if (error != 0)
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot run %s: %s; set PATH in %s/gpumem/slurm.env",
             argv[0], strerror(error), SYSCONFDIR);
    else if (status != 0)
        fail(fault, FAULT_SYSTEM_FAILURE, "%s failed: %s", argv[0], text_trim(complaint));
    else
        return stream == STDOUT_FILENO ? printed : complaint;
    return nullptr;
}

char *slurm_run(struct invocation *invocation, const char *const argv[], struct fault *fault)
{
    return run_for(invocation, argv, STDOUT_FILENO, fault);
}

char *slurm_run_for_log(struct invocation *invocation, const char *const argv[],
                        struct fault *fault)
{
    return run_for(invocation, argv, STDERR_FILENO, fault);
}
