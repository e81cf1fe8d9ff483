/*
 * process whole COMMAND...    from its start to its end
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
static posix_spawn_file_actions_t silence;
static pid_t child;

static void start(void)
{
    int error = posix_spawnp(&child, command[0], &silence, NULL, command, environ);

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
    start();
    await_success();
}

static void start_serving(void)
{
    gpumem *service = gpumem_new(NULL);
    gpumem_device *devices;

    start();
    while (gpumem_list_devices(service, &devices) == GPUMEM_ERROR_NO_DAEMON &&
           waitpid(child, NULL, WNOHANG) == 0)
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
    {"serving", .timed = start_serving, .after_each = stop},
    {0},
};

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: process WORK COMMAND...");
    command = argv + 2;
    posix_spawn_file_actions_init(&silence);
    posix_spawn_file_actions_addopen(&silence, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&silence, STDIN_FILENO, STDOUT_FILENO);
    time_work(work_named(works, argv[1]), 1);
    return EXIT_SUCCESS;
}
