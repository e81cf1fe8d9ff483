/* A load sensor, as sge_execd(8) describes it. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/ctl/cluster/offered.h"
#include "client/ctl/command.h"
#include "client/ctl/output.h"
#include "proto/text.h"

static void print_value(const char *host, const char *name, maybe_u64 value)
{
    if (value.known)
        printf("%s:%s:%" PRIu64 "\n", host, name, value.value);
}

/* What is unknown is left out, and Grid Engine then places no job that asks for it. */
static void report(struct client *client, const char *host)
{
    static bool complained;
    struct offered_devices offered;
    struct fault fault;
    bool taken = offered_read(&offered, client, &fault);

    if (!taken && !complained)
        complain("%s", fault.message);
    complained = !taken;
    puts("begin");
    print_value(host, "gpumem_free", offered.most_available);
    print_value(host, "gpumem_total_free", offered.total_available);
    print_value(host, "gpumem_heap", taken ? known(offered.heap_size) : UNKNOWN);
    print_value(host, "gpumem_error", known(!offered.most_available.known));
    puts("end");
    offered_free(&offered);
}

static int run_sensor(struct invocation *invocation)
{
    char own_name[HOST_NAME_MAX + 1] = "";
    const char *host = option_text(invocation, "host");
    char *line = nullptr;
    size_t size = 0;

    gethostname(own_name, sizeof(own_name) - 1);
    host = host ? host : own_name;
    if (!*host || strpbrk(host, ": ") || !text_is_printable(host))
        die_usage(invocation, "\"%.200s\" is not a host's name; give one with --host", host);
    while (output_flush() && getline(&line, &size, stdin) > 0 &&
           !same_text(text_trim(line), "quit"))
        report(invocation->client, host);
    free(line);
    return STATUS_OK;
}

const struct command command_grid_engine_sensor = {
    .name = "grid-engine-sensor",
    .summary = "act as a Grid Engine load sensor",
    .details = "Answers each line of input, until \"quit\", with gpumem_free (bytes on the\n"
               "emptiest device), gpumem_total_free, gpumem_heap and gpumem_error. If the\n"
               "daemon does not answer, gpumem_error is 1 and the others are left out.\n",
    .examples = "echo | gpumemctl grid-engine-sensor\n",
    .options = OPTIONS({"host", 0, OPTION_TEXT, "NAME", "this host, as Grid Engine knows it"}),
    .no_json = true,
    .run = run_sensor,
};
