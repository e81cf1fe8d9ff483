/* gpumemctl explain */
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"

static void add_figures(struct text_table *table, const char *label, const struct figures *figures)
{
    char bits[24];

    snprintf(bits, sizeof(bits), "%" PRIu64, figures->address_bits);
    TABLE_ROW(table, label, format_size(figures->global_mem_size).text,
              format_size(figures->max_alloc_size).text, bits);
}

static void print_figures(const struct driver_explanation *driver)
{
    const struct proof *proof = driver->proof;
    struct text_table *table = TABLE("FIGURES", ">TOTAL", ">LARGEST BUFFER", ">BITS");

    add_figures(table, "untouched", &driver->untouched);
    add_figures(table, "unlocked", &driver->unlocked);
    TABLE_ROW(table, "proved", proof ? format_size(proof->total_size).text : nullptr,
              proof ? format_size(proof->max_alloc_size).text : nullptr, nullptr);
    add_figures(table, "effective", &driver->effective);
    table_print(table, 4);
}

static void print_proof(const struct proof *proof)
{
    if (!proof->total_is_ceiling)
        say("    The proof of the total stopped at a bound of ours; more may work.");
    if (!proof->max_alloc_is_ceiling)
        say("    The proof of the largest buffer stopped at a bound of ours; more may work.");
    if (proof->spilled)
        say("    Beyond the proved total, memory spilled to the host.");
    if (proof->overhead.known)
        say("    The driver took %s for itself.", format_size(proof->overhead.value).text);
}

static void print_variables(const struct driver_explanation *driver)
{
    struct text_table *table = TABLE("VARIABLE", "HANDED OUT", "THIS DRIVER");

    EACH (variable, driver->variables)
        TABLE_ROW(table, variable->name, variable->value,
                  variable->obeyed ? "obeys it" : "ignores it");
    if (driver->variables.count > 0)
        putchar('\n');
    table_print(table, 4);
}

static void print_driver(const struct driver_explanation *driver)
{
    putchar('\n');
    say("  Driver: %s (%s, version %s)", driver->platform, driver->family, driver->version);
    print_figures(driver);
    putchar('\n');
    say("    Total bounded by:           %s", driver->heap_bound);
    say("    Largest buffer bounded by:  %s", driver->alloc_bound);
    if (driver->proof)
        print_proof(driver->proof);
    print_variables(driver);
    if (driver->notes.count > 0 || driver->next_step)
        putchar('\n');
    EACH (note, driver->notes)
        say("    Note: %s", *note);
    if (driver->next_step)
        say("    Next step: %s", driver->next_step);
}

static void print_explanation(const struct explanation *explanation)
{
    maybe_u64 physical = explanation->physical_size;
    struct text_table *settings = TABLE("POLICY", "VALUE", "SET BY");

    say("%s", explanation->name);
    say("  Device:         %s", explanation->device);
    say("  Physical size:  %s", physical.known ? format_size(physical.value).text : "unknown");
    say("  Size:           %s, which percentages refer to", format_size(explanation->size).text);
    if (explanation->host_memory_size.known)
        say("  Host memory:    %s, reached through host-pointer buffers",
            format_size(explanation->host_memory_size.value).text);
    putchar('\n');
    EACH (setting, explanation->settings)
        TABLE_ROW(settings, setting->key, setting->value,
                  setting->origin ? setting->origin : "default");
    table_print(settings, 2);
    EACH (driver, explanation->drivers)
        print_driver(driver);
}

static int run_explain(struct invocation *invocation)
{
    struct device_request request = {chosen_device(invocation, 0)};
    struct explain_reply reply;
    struct fault fault;

    if (!self_join(invocation->client, &fault))
        die(invocation, &fault);

    struct json_object *parameters = ask(invocation, &method_explain, &request, &reply);
    if (invocation->json)
        return print_json(parameters);
    EACH (explanation, reply.explanations) {
        if (explanation > reply.explanations.items)
            putchar('\n');
        print_explanation(explanation);
    }
    if (reply.explanations.count == 0)
        puts("No devices.");
    print_problems(reply.problems);
    return STATUS_OK;
}

const struct command command_explain = {
    .name = "explain",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "show where each limit comes from, and how to get more",
    .details = "Shows for each device and driver what the driver reports untouched and unlocked,\n"
               "what was proved, which line of the config asked for what, which bound won, which\n"
               "variables the driver ignores, and the next step. GPUs that no driver shows are\n"
               "listed as problems.\n",
    .examples = "gpumemctl explain\n"
                "gpumemctl explain 0000:03:00.0\n",
    .options = OPTIONS(DEVICE_OPTION),
    .run = run_explain,
};
