/* What HTCondor's startd runs: an inventory at its start, and a cron job after that. */
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/cluster/offered.h"
#include "client/ctl/command.h"

/*
 * The startd reads the old ClassAd syntax, where a backslash escapes a quote and nothing else, not
 * even itself. So one that ends a string gets a space after it.
 */
static void print_string(const char *text)
{
    putchar('"');
    for (; *text; text++) {
        if (*text == '"')
            putchar('\\');
        putchar((unsigned char)*text < ' ' ? '?' : *text);
        if (same_text(text, "\\"))
            putchar(' ');
    }
    putchar('"');
}

static void print_error(const char *attribute, const struct fault *fault)
{
    printf("%s = ", attribute);
    print_string(fault->message);
    putchar('\n');
}

static void print_mebibytes(const char *before, maybe_u64 bytes, const char *after)
{
    if (bytes.known)
        printf("%s%" PRIu64 "%s", before, bytes.value / MIB, after);
    else
        printf("%sundefined%s", before, after);
}

static void print_devices(const struct offered_devices *offered)
{
    fputs("GpuMemDevices = {", stdout);
    EACH (entry, offered->devices) {
        fputs(entry == offered->devices.items ? "[Id = " : ", [Id = ", stdout);
        print_string(entry->device->id);
        fputs("; Name = ", stdout);
        print_string(entry->device->name);
        print_mebibytes("; HeapMb = ", known(entry->capacity->heap_size), "");
        print_mebibytes("; AvailableMb = ", entry->capacity->machine_available, "]");
    }
    puts("}");
}

/* A failure is published too: with no output the startd would keep the last figures. */
static int run_cron(struct invocation *invocation)
{
    struct offered_devices offered;
    struct fault fault;
    bool taken = offered_read(&offered, invocation->client, &fault);

    print_mebibytes("GpuMemAvailableMb = ", offered.most_available, "\n");
    print_mebibytes("GpuMemTotalAvailableMb = ", offered.total_available, "\n");
    if (taken) {
        print_devices(&offered);
        puts("GpuMemError = undefined");
    } else {
        puts("GpuMemDevices = undefined");
        print_error("GpuMemError", &fault);
    }
    puts("- update:true");
    offered_free(&offered);
    if (!taken)
        die(invocation, &fault);
    return STATUS_OK;
}

/* The startd ignores the exit status, so the error goes where condor_status shows it. */
static int run_inventory(struct invocation *invocation)
{
    struct offered_devices offered = {};
    struct fault fault;
    bool taken = client_await_probes(invocation->client, PROBE_WAIT_MS, &fault) &&
                 offered_read(&offered, invocation->client, &fault);

    if (taken)
        print_mebibytes("DetectedGpuMem = ", known(offered.heap_size), "\n");
    else
        print_error("GpuMemInventoryError", &fault);
    offered_free(&offered);
    if (!taken)
        die(invocation, &fault);
    return STATUS_OK;
}

const struct command command_condor_cron = {
    .name = "condor-cron",
    .summary = "print available memory as an HTCondor ClassAd",
    .details = "For STARTD_CRON. Prints GpuMemAvailableMb (on the emptiest device),\n"
               "GpuMemTotalAvailableMb and GpuMemDevices. If the daemon does not answer, they\n"
               "are undefined and GpuMemError says why.\n",
    .examples = "gpumemctl condor-cron\n",
    .no_json = true,
    .run = run_cron,
};

const struct command command_condor_inventory = {
    .name = "condor-inventory",
    .summary = "print the heaps as an HTCondor machine resource",
    .details = "For MACHINE_RESOURCE_INVENTORY_GpuMem. Prints DetectedGpuMem, the sum of the\n"
               "devices' heaps in MiB, of which jobs ask with request_GpuMem.\n",
    .examples = "gpumemctl condor-inventory\n",
    .no_json = true,
    .run = run_inventory,
};
