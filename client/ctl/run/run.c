/* gpumemctl run */
#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/ctl/reserving.h"
#include "client/ctl/run/job_environment.h"
#include "client/ctl/run/keeper.h"
#include "client/ctl/run/signal_relay.h"
#include "client/lib/devices.h"
#include "client/lib/environment.h"
#include "proto/layout.h"

static string_list granted_devices(struct invocation *invocation,
                                   const struct reservation_info *reservation)
{
    string_list ids = {allocate(invocation, reservation->grants.count, sizeof(*ids.items)), 0};

    EACH (grant, reservation->grants)
        ids.items[ids.count++] = grant->device;
    return ids;
}

static string_list named_devices(struct invocation *invocation)
{
    string_list names = option_texts(invocation, "device");
    string_list ids = {allocate(invocation, names.count, sizeof(*ids.items)), 0};

    EACH (name, names) {
        const char *id = device_id(invocation, *name);

        if (!ids_contain(ids, id))
            ids.items[ids.count++] = id;
    }
    return ids;
}

static string_list visible_among(struct invocation *invocation, string_list ids)
{
    string_list kept = {allocate(invocation, ids.count, sizeof(*kept.items)), 0};

    EACH (id, ask_visibility(invocation)->visible)
        if (ids_contain(ids, *id))
            kept.items[kept.count++] = *id;
    return kept;
}

static void enter_own_reservation(struct invocation *invocation, uint64_t size)
{
    struct reserve_request request = {
        .size = size,
        .devices = option_texts(invocation, "device"),
        .wait_ms = option_number(invocation, "wait"),
    };
    struct reservation_reply reply;

    reserve_memory(invocation, request, &reply);
    /* After a long wait, the devices may no longer be those that were listed. */
    if (request.wait_ms.known)
        visibility_free(&invocation->visibility);
    job_environment(invocation, reply.reservation.id,
                    request.devices.count > 0 ? named_devices(invocation)
                                              : granted_devices(invocation, &reply.reservation));
}

/* An environment made for half of the devices would leave the others unheld. */
static void await_probes(struct invocation *invocation)
{
    struct fault fault;

    if (!ask_visibility(invocation)->table.probing)
        return;
    visibility_free(&invocation->visibility);
    complain("waiting for gpumemd to probe the drivers");
    if (!client_await_probes(invocation->client, WAIT_FOREVER, &fault))
        die(invocation, &fault);
}

static void enter_without_reserving(struct invocation *invocation)
{
    await_probes(invocation);

    struct reserve_request wanted = {.devices = named_devices(invocation)};
    struct join_request request = {.id = environment_reservation()};
    struct reservation_reply reply;
    struct fault fault;

    if (wanted.devices.count > 0 && !self_confine(&wanted, ask_visibility(invocation), &fault))
        die(invocation, &fault);
    if (!try_ask(invocation, &method_join, &request, &reply, &fault)) {
        self_blame_environment(&fault);
        die(invocation, &fault);
    }

    string_list granted = granted_devices(invocation, &reply.reservation);

    EACH (id, wanted.devices) {
        if (!reply.reservation.elastic && !ids_contain(granted, *id)) {
            fail(&fault, FAULT_CONFLICT, "this runs inside reservation %s, which has nothing on %s",
                 reply.reservation.id, *id);
            die(invocation, &fault);
        }
    }
    if (wanted.devices.count == 0 && !reply.reservation.elastic)
        wanted.devices = visible_among(invocation, granted);
    job_environment(invocation, reply.reservation.id, wanted.devices);
}

static int run_command(struct invocation *invocation)
{
    maybe_u64 size = option_number(invocation, "memory");

    if (size.known && size.value == 0)
        die_usage(invocation, "--memory must be above zero");
    if (!size.known && option_given(invocation, "wait"))
        die_usage(invocation, "--wait needs --memory, to know what to wait for");
    /* Before any wait, during which an upgrade may come. */
    layout_program();
    if (size.known)
        enter_own_reservation(invocation, size.value);
    else
        enter_without_reserving(invocation);
    relay_for_command(invocation);
}

const struct command command_run = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "run a program inside a memory limit",
    .details = "Reserves SIZE on the emptiest device, or on each one named, and runs COMMAND with\n"
               "only those devices in sight. Its OpenCL and CUDA allocations, and its children's,\n"
               "are refused beyond SIZE. The reservation lasts until all of them have ended.\n"
               "Without --memory the job reserves nothing, and draws on what is neither\n"
               "reserved nor in use.\n"
               "The exit status is COMMAND's; 125 if gpumemctl itself failed, 126 if COMMAND\n"
               "cannot be run and 127 if it was not found.\n",
    .examples = "gpumemctl run --memory 8G -- python train.py\n"
                "gpumemctl run --memory 20G --wait=1h -- hashcat -b\n",
    .options =
        OPTIONS({"memory", 'm', OPTION_SIZE, "SIZE", "reserve this much on each device"},
                {"device", 'd', OPTION_TEXTS, "DEVICE", "use this device; may be repeated"},
                {"wait", 'w', OPTION_WAIT, "TIME", "wait for the memory, without end or for TIME"}),
    .no_json = true,
    .runs_program = true,
    .failure_status = STATUS_RUN_FAILED,
    .run = run_command,
};
