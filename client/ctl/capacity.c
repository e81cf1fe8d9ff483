/* gpumemctl free and watch */
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/lib/devices.h"
#include "client/lib/watcher.h"

static void print_capacity(struct invocation *invocation, const struct capacity_reply *reply)
{
    struct text_table *table =
        TABLE("DEVICE", ">HEAP", ">RESERVED", ">OTHER", ">AVAILABLE", "SOURCE", ">AGE", "NAME");

    EACH (capacity, reply->capacity)
        TABLE_ROW(table, capacity->device, format_size(capacity->heap_size).text,
                  format_size(capacity->reserved).text, format_maybe_size(capacity->other_use).text,
                  format_maybe_size(capacity->available).text, capacity->source,
                  capacity->age_ms.known ? format_duration(capacity->age_ms.value).text : nullptr,
                  device_label(invocation, capacity->device));
    table_print(table, 0);
}

static int run_free(struct invocation *invocation)
{
    struct device_request request = {chosen_device(invocation, 0)};
    struct capacity_reply reply;
    struct json_object *parameters = ask(invocation, &method_get_capacity, &request, &reply);

    if (invocation->json)
        return print_json(parameters);
    print_capacity(invocation, &reply);
    report_if_no_devices(invocation);
    return STATUS_OK;
}

const struct command command_free = {
    .name = "free",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "show what is available on each device",
    .details = "Shows what a new reservation of yours could get: the heap, less what jobs hold\n"
               "and what other programs use, within your cap or the reservation that you are in.\n"
               "SOURCE and AGE say where and when the use was measured, and \"-\" is unknown.\n"
               "The figure can change at once; only `reserve` and `run` hold it.\n",
    .examples = "gpumemctl free\n"
                "gpumemctl free --json | jq '.capacity[].available'\n",
    .options = OPTIONS(DEVICE_OPTION),
    .run = run_free,
};

static void print_change(struct invocation *invocation, const struct capacity_reply *reply,
                         bool first)
{
    char clock[32];
    time_t now = time(nullptr);

    /* A device may have come since they were last listed. */
    EACH (capacity, reply->capacity)
        if (!devices_find(&invocation->visibility.table, capacity->device))
            visibility_free(&invocation->visibility);
    strftime(clock, sizeof(clock), "%F %T", localtime(&now));
    printf("%s%s\n", first ? "" : "\n", clock);
    print_capacity(invocation, reply);
}

/* Returns whether there was a change. */
static bool follow(struct invocation *invocation, struct watcher *watcher, bool first)
{
    struct capacity_reply reply;
    struct raw_reply raw;
    struct fault fault;

    poll(&(struct pollfd){watcher_fd(watcher), POLLIN, 0}, 1, -1);
    enum watcher_event event = watcher_read(watcher, &reply, &raw, &fault);
    if (event == WATCHER_FAULT && first) {
        watcher_free(watcher);
        die(invocation, &fault);
    }
    if (event == WATCHER_FAULT)
        complain("%s; trying again", fault.message);
    if (event != WATCHER_CHANGE)
        return false;
    if (invocation->json)
        print_json(raw_reply_parameters(&raw));
    else
        print_change(invocation, &reply, first);
    raw_reply_free(&raw);
    return true;
}

static int run_watch(struct invocation *invocation)
{
    struct fault fault;
    const char *device = chosen_device(invocation, 0);
    uint64_t wanted = value_or(option_number(invocation, "count"), UINT64_MAX);

    if (!invocation->json)
        report_if_no_devices(invocation);

    struct watcher *watcher = watcher_new(invocation->client, device, &fault);
    if (!watcher)
        die(invocation, &fault);
    for (uint64_t shown = 0; shown < wanted && output_flush();)
        shown += follow(invocation, watcher, shown == 0);
    watcher_free(watcher);
    return STATUS_OK;
}

const struct command command_watch = {
    .name = "watch",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "show it again at every change",
    .details = "Prints what `free` prints, now and whenever it changes; with --json, one line\n"
               "each time. If the daemon goes away, it says so and resumes when it is back.\n",
    .examples = "gpumemctl watch\n"
                "gpumemctl watch --json | jq '.capacity[0].available'\n",
    .options = OPTIONS(DEVICE_OPTION,
                       {"count", 'c', OPTION_COUNT, "N", "stop after N reports, with the first"}),
    .run = run_watch,
};
