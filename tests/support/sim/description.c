#include "tests/support/sim/description.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

void give_up(const char *what)
{
    fprintf(stderr, "simulated driver: %s (%m)\n", what);
    abort();
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        give_up("out of memory");
    return memory;
}

void sleep_ms(uint64_t milliseconds)
{
    struct timespec time = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000 * 1000000)};

    nanosleep(&time, nullptr);
}

json_object *description_read(void)
{
    Dl_info self;
    char path[PATH_MAX];

    dladdr((void *)description_read, &self);
    snprintf(path, sizeof path, "%s.json", self.dli_fname);

    json_object *description = json_object_from_file(path);
    if (!description)
        give_up(path);
    return description;
}

json_object *member(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *text_of(json_object *object, const char *key)
{
    return json_object_get_string(member(object, key));
}

uint64_t number_of(json_object *object, const char *key)
{
    return json_object_get_uint64(member(object, key));
}

bool flag_of(json_object *object, const char *key)
{
    return json_object_get_boolean(member(object, key));
}

static void record(const char *path, const char *point)
{
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    if (file < 0)
        return;
    dprintf(file, "%d %s\n", getpid(), point);
    close(file);
}

static bool applies(json_object *fault)
{
    const char *until = text_of(fault, "until");
    const char *variable = text_of(fault, "if_set");

    return (!until || access(until, F_OK) != 0) && (!variable || getenv(variable));
}

/* Leaves no core file, and gives a sanitizer nothing to report. */
static void crash(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

int reach(json_object *description, const char *point)
{
    json_object *fault = member(member(description, "faults"), point);

    record(text_of(description, "events"), point);
    if (!fault || !applies(fault))
        return 0;
    if (member(fault, "noise")) {
        fputs(text_of(fault, "noise"), stdout);
        fflush(stdout);
        fputs(text_of(fault, "noise"), stderr);
    }
    sleep_ms(number_of(fault, "delay_ms"));
    while (flag_of(fault, "hang") && applies(fault))
        sleep_ms(20);
    if (flag_of(fault, "crash"))
        crash();
    if (member(fault, "exit"))
        _exit((int)number_of(fault, "exit"));
    return json_object_get_int(member(fault, "error"));
}
