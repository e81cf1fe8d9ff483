/*
 * process whole COMMAND...    from its start to its end
 * process ready COMMAND...    from its start to its first output
 * process serving COMMAND...  from a daemon's start to its first list of devices
 */
#include <fcntl.h>
#include <gpumem.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/timers/timing.h"

#define RETRY_US 100

static char **command;
static int nowhere;
static pid_t child;

static void start_writing_to(int output)
{
    posix_spawn_file_actions_t streams;

    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, nowhere, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);

    int error = posix_spawnp(&child, command[0], &streams, nullptr, command, environ);
    posix_spawn_file_actions_destroy(&streams);
    if (error)
        errx(EXIT_FAILURE, "cannot start %s: %s", command[0], strerror(error));
}

static void await_success(void)
{
    int status;

    if (waitpid(child, &status, 0) < 0 || status != 0)
        errx(EXIT_FAILURE, "%s failed", command[0]);
}

static void run(void)
{
    start_writing_to(nowhere);
    await_success();
}

static void start_and_await_output(void)
{
    int ends[2];
    char byte;

    if (pipe2(ends, O_CLOEXEC) < 0)
        err(EXIT_FAILURE, "cannot make a pipe");
    start_writing_to(ends[1]);
    close(ends[1]);
    if (read(ends[0], &byte, 1) != 1)
        errx(EXIT_FAILURE, "%s printed nothing", command[0]);
    close(ends[0]);
}

static void start_serving(void)
{
    gpumem *service = gpumem_new(nullptr);
    gpumem_device *devices;

    start_writing_to(nowhere);
    while (gpumem_list_devices(service, &devices) == GPUMEM_ERROR_NO_DAEMON &&
           waitpid(child, nullptr, WNOHANG) == 0)
        usleep(RETRY_US);
    if (!devices)
        errx(EXIT_FAILURE, "%s serves no device", command[0]);
    gpumem_device_free(devices);
    gpumem_free(service);
}

static void stop(void)
{
    kill(child, SIGTERM);
    await_success();
}

static const struct work works[] = {
    {"whole", .timed = run},
    {"ready", .timed = start_and_await_output, .after_each = await_success},
    {"serving", .timed = start_serving, .after_each = stop},
    {},
};

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: process WORK COMMAND...");
    command = argv + 2;
    nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    time_work(work_named(works, argv[1]), 1);
    return EXIT_SUCCESS;
}
