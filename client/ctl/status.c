/* gpumemctl status */
#include <json.h>
#include <stdio.h>

#include "client/ctl/job_table.h"
#include "client/ctl/naming.h"
#include "client/ctl/output.h"

/* With its indent and brackets, as wide as a UUID. */
#define BAR_CELLS 32

struct bar {
    char text[BAR_CELLS + 1];
};

/* Rounded up, so that any use shows and the free part is never overstated. */
static size_t cells_for(uint64_t size, uint64_t heap_size)
{
    if (heap_size == 0)
        return size > 0 ? BAR_CELLS : 0;
    return (size_t)((min_u64(size, heap_size) * BAR_CELLS + heap_size - 1) / heap_size);
}

static struct bar draw_bar(const struct capacity *capacity)
{
    struct bar bar = {};
    uint64_t heap_size = capacity->heap_size;
    uint64_t taken = capacity->reserved + value_or(capacity->other_use, 0);
    uint64_t unavailable = sub_capped(heap_size, value_or(capacity->machine_available, 0));

    /* Each part is drawn from the left, over the one that reaches further. */
    memset(bar.text, '.', BAR_CELLS);
    memset(bar.text, capacity->machine_available.known ? '+' : '?',
           cells_for(unavailable, heap_size));
    memset(bar.text, '+', cells_for(taken, heap_size));
    memset(bar.text, '#', cells_for(capacity->reserved, heap_size));
    return bar;
}

static void print_devices(struct invocation *invocation, const struct capacity_reply *reply)
{
    struct text_table *table = TABLE("DEVICE", ">HEAP", ">RESERVED #", ">OTHER +", ">AVAILABLE .");

    EACH (capacity, reply->capacity) {
        TABLE_ROW(table, capacity->device, format_size(capacity->heap_size).text,
                  format_size(capacity->reserved).text, format_maybe_size(capacity->other_use).text,
                  format_maybe_size(capacity->available).text);
        table_caption(table, "  [%s]  %s", draw_bar(capacity).text,
                      device_label(invocation, capacity->device));
    }
    table_print(table, 0);
    if (reply->capacity.count == 0)
        puts("No devices.");
}

static void print_waiters(struct invocation *invocation, const struct statistics_reply *reply)
{
    struct text_table *table = TABLE("WAITING USER", ">SIZE", ">WAITED", "DEVICES");

    EACH (waiter, reply->waiters) {
        const char *devices = join_texts(invocation, waiter->devices, ",");

        TABLE_ROW(table, user_name(waiter->uid), format_size(waiter->size).text,
                  format_duration(waiter->waited_ms).text, devices ? devices : "any");
    }
    if (reply->waiters.count > 0)
        putchar('\n');
    table_print(table, 0);
}

static int print_merged(struct json_object *const parts[], size_t count)
{
    struct json_object_iter member;
    struct json_object *merged = must(json_object_new_object());

    for (size_t i = 0; i < count; i++)
        json_object_object_foreachC (parts[i], member)
            json_object_object_add(merged, member.key, json_object_get(member.val));
    print_json(merged);
    json_object_put(merged);
    return STATUS_OK;
}

static int run_status(struct invocation *invocation)
{
    struct device_request request = {chosen_device(invocation, 0)};
    const struct visibility *visibility = ask_visibility(invocation);
    struct capacity_reply capacity;
    struct reservations_reply reservations;
    struct statistics_reply statistics;
    struct json_object *parts[4] = {raw_reply_parameters(&visibility->raw)};

    parts[1] = ask(invocation, &method_get_capacity, &request, &capacity);
    parts[2] = ask(invocation, &method_list_reservations, nullptr, &reservations);
    parts[3] = ask(invocation, &method_get_statistics, nullptr, &statistics);
    if (invocation->json)
        return print_merged(parts, COUNT_OF(parts));

    struct job_filter filter = {};
    if (request.device && capacity.capacity.count == 1)
        filter.device = capacity.capacity.items[0].device;
    print_devices(invocation, &capacity);
    if (any_job_passes(&reservations, filter))
        putchar('\n');
    print_jobs(invocation, &reservations, filter);
    print_waiters(invocation, &statistics);
    print_problems(visibility->table.problems);
    return STATUS_OK;
}

const struct command command_status = {
    .name = "status",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "show the devices, who holds what, and any problems",
    .details = "Shows each device with a bar of its heap: # is reserved, + is other use, . is\n"
               "available and ? is unknown. Below come the reservations, with what each was\n"
               "granted and uses and whether enforcement has attached; then those who wait, and\n"
               "problems with drivers or the policy.\n",
    .examples = "gpumemctl\n"
                "gpumemctl status 0000:03:00.0\n"
                "gpumemctl status --json | jq .problems\n",
    .options = OPTIONS(DEVICE_OPTION),
    .run = run_status,
};
