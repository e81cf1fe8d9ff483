#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/ctl/command.h"
#include "client/ctl/output.h"

static const struct {
    int status; /* STATUS_FAILED if left out */
    const char *advice;
} outcomes[FAULT_KINDS] = {
    [FAULT_NO_SUCH_DEVICE] = {STATUS_NOT_FOUND, "`gpumemctl status` lists the devices."},
    [FAULT_NO_SUCH_RESERVATION] = {STATUS_NOT_FOUND, "`gpumemctl reservations` lists them."},
    [FAULT_NOT_ENOUGH_MEMORY] = {STATUS_NO_ROOM, "`gpumemctl status` shows who holds the memory."},
    [FAULT_LIMIT_EXCEEDED] = {STATUS_NO_ROOM,
                              "Ask for less, or ask an admin to raise the limit in gpumem.conf."},
    [FAULT_NOT_READY] = {STATUS_NO_DAEMON,
                         "Try again shortly; `gpumemctl status` names the slow driver."},
    [FAULT_INVALID_CONFIG] = {STATUS_BAD_CONFIG,
                              "The old policy still holds. Mend the file, then reload again."},
    [FAULT_INVALID_REQUEST] = {STATUS_USAGE, nullptr},
    [FAULT_INVALID_PARAMETER] = {STATUS_USAGE, nullptr},
    [FAULT_CONFLICT] = {STATUS_FAILED, "`gpumemctl reservations` shows what exists."},
    [FAULT_INTERFACE_NOT_FOUND] = {STATUS_FAILED, "Check that the socket is gpumemd's."},
    [FAULT_METHOD_NOT_FOUND] = {STATUS_FAILED, "Restart gpumemd if it was upgraded."},
    [FAULT_PERMISSION_DENIED] = {STATUS_DENIED,
                                 "This needs an admin, or a reservation's owner; try sudo."},
    [FAULT_NO_DAEMON] = {STATUS_NO_DAEMON, "Start it with `systemctl start gpumemd`, or name "
                                           "another socket in $" SOCKET_VARIABLE "."},
    [FAULT_TIMED_OUT] = {STATUS_NO_DAEMON,
                         "See `systemctl status gpumemd`, or allow longer with --timeout."},
    [FAULT_BAD_REPLY] = {STATUS_FAILED, "Check that the socket is gpumemd's."},
};

/* Doubles a list's room whenever its count reaches a power of two. */
static void *with_room(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;

    return full ? must(reallocarray(items, count * 2 + 1, size)) : items;
}

#define APPEND(list, item)                                                        \
    ((list).items = with_room((list).items, (list).count, sizeof(*(list).items)), \
     (list).items[(list).count++] = (item))

void *allocate(struct invocation *invocation, size_t count, size_t size)
{
    return APPEND(invocation->blocks, must(calloc(count + 1, size)));
}

struct json_object *keep_reply(struct invocation *invocation, struct raw_reply raw)
{
    APPEND(invocation->raws, raw);
    return raw_reply_parameters(&raw);
}

struct json_object *try_ask(struct invocation *invocation, const struct method *method,
                            const void *request, void *reply, struct fault *fault)
{
    struct raw_reply raw;

    if (!client_call(invocation->client, method, request, reply, &raw, fault))
        return nullptr;
    return keep_reply(invocation, raw);
}

struct json_object *ask(struct invocation *invocation, const struct method *method,
                        const void *request, void *reply)
{
    struct fault fault;
    struct json_object *parameters = try_ask(invocation, method, request, reply, &fault);

    if (parameters)
        return parameters;
    if (method == &method_get_limits || method == &method_fit)
        self_blame_environment(&fault);
    die(invocation, &fault);
}

const struct visibility *ask_visibility(struct invocation *invocation)
{
    struct fault fault;

    if (!invocation->visibility.raw.message &&
        !visibility_read(&invocation->visibility, invocation->client, &fault))
        die(invocation, &fault);
    return &invocation->visibility;
}

[[noreturn]] static void give_up(struct invocation *invocation, int status)
{
    const struct command *command = invocation->command;

    finish(invocation, command && command->failure_status ? command->failure_status : status);
}

static void point_to_help(const struct command *command)
{
    fprintf(stderr, "See `gpumemctl %s%s--help`.\n", command ? command->name : "",
            command ? " " : "");
}

void die(struct invocation *invocation, const struct fault *fault)
{
    int status = outcomes[fault->kind].status;

    complain("%s", self_describe(fault));
    if (outcomes[fault->kind].advice)
        fprintf(stderr, "%s\n", outcomes[fault->kind].advice);
    if (status == STATUS_USAGE)
        point_to_help(invocation->command);
    give_up(invocation, status == STATUS_OK ? STATUS_FAILED : status);
}

void die_usage(struct invocation *invocation, const char *format, ...)
{
    va_list arguments;
    char message[1024];

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    complain("%s", message);
    point_to_help(invocation->command);
    give_up(invocation, STATUS_USAGE);
}

void finish(struct invocation *invocation, int status)
{
    if (!output_flush()) {
        complain("cannot write the output: %s", strerror(errno));
        status = status == STATUS_OK ? STATUS_FAILED : status;
    }
    EACH (raw, invocation->raws)
        raw_reply_free(raw);
    EACH (block, invocation->blocks)
        free(*block);
    free(invocation->raws.items);
    free(invocation->blocks.items);
    visibility_free(&invocation->visibility);
    client_free(invocation->client);
    exit(status);
}
