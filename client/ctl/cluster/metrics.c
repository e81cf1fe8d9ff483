/* gpumemctl metrics */
#include <stdlib.h>

#include "client/ctl/cluster/families.h"
#include "client/ctl/cluster/replace.h"
#include "client/ctl/command.h"
#include "client/ctl/output.h"

static bool take_readings(struct invocation *invocation, struct readings *all, struct fault *fault)
{
    return try_ask(invocation, &method_list_devices, nullptr, &all->table, fault) &&
           try_ask(invocation, &method_get_limits, &(struct limits_request){.when_idle = true},
                   &all->limits, fault) &&
           try_ask(invocation, &method_get_capacity, &(struct device_request){}, &all->capacities,
                   fault) &&
           try_ask(invocation, &method_list_reservations, nullptr, &all->ledger, fault) &&
           try_ask(invocation, &method_get_statistics, nullptr, &all->statistics, fault);
}

static void write_file(struct invocation *invocation, const char *path,
                       const struct readings *readings)
{
    char *text = nullptr;
    size_t length;
    struct fault fault;
    FILE *out = must(open_memstream(&text, &length));

    families_print(out, readings);
    must(fclose(out) == 0 ? text : nullptr);

    bool written = replace_file(path, text, length, &fault);
    free(text);
    if (!written)
        die(invocation, &fault);
}

/* The file is replaced on failure too, or its last figures would be scraped as current. */
static int run_metrics(struct invocation *invocation)
{
    struct readings readings;
    struct fault fault;
    const char *path = option_text(invocation, "output");
    bool up = take_readings(invocation, &readings, &fault);

    if (path)
        write_file(invocation, path, up ? &readings : nullptr);
    else
        families_print(stdout, up ? &readings : nullptr);
    if (!up)
        die(invocation, &fault);
    return STATUS_OK;
}

const struct command command_metrics = {
    .name = "metrics",
    .summary = "print metrics in Prometheus's text format",
    .details = "Capacity, policy, use by user and reservation, waiters, refusals, overruns and\n"
               "problems. If the daemon does not answer, the only metric is gpumem_up 0, and the\n"
               "command fails. gpumem-metrics.timer runs it for node_exporter.\n",
    .examples = "gpumemctl metrics --output /var/lib/prometheus/node-exporter/gpumem.prom\n",
    .options = OPTIONS({"output", 'o', OPTION_TEXT, "FILE", "replace this file, atomically"}),
    .no_json = true,
    .run = run_metrics,
};
