/* gpumemctl reserve, resize, release and reservations */
#include <json.h>
#include <stdio.h>
#include <unistd.h>

#include "client/ctl/job_table.h"
#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/ctl/reserving.h"
#include "client/lib/environment.h"
#include "proto/text.h"

/* clang-format off */
#define OWNER_OPTION {"user", 'u', OPTION_USER, "USER", "the name is this user's (for admins)"}
/* clang-format on */

static int print_reservation(struct invocation *invocation, struct reservation_info *reservation,
                             struct json_object *parameters)
{
    if (invocation->json)
        return print_json(parameters);
    if (option_given(invocation, "quiet"))
        say("%s", reservation->id);
    else
        print_jobs(invocation, &(struct reservations_reply){.reservations = {reservation, 1}},
                   (struct job_filter){});
    return STATUS_OK;
}

/* Unique, since asking again under a name that exists gives that reservation. */
static const char *make_up_name(struct invocation *invocation)
{
    static const char prefix[] = "reserve-";
    char token[TOKEN_SIZE];
    struct fault fault;

    if (!make_token(token, &fault))
        die(invocation, &fault);
    token[12] = '\0';

    const char *parts[] = {prefix, token};
    return join_texts(invocation, (string_list){parts, COUNT_OF(parts)}, "");
}

static int run_reserve(struct invocation *invocation)
{
    const char *name = option_text(invocation, "name");
    struct reserve_request request = {
        .size = operand_size(invocation, 0),
        .devices = option_texts(invocation, "device"),
        .name = name ? name : make_up_name(invocation),
        .ttl_ms = option_number(invocation, "ttl"),
        .uid = option_number(invocation, "user"),
        .wait_ms = option_number(invocation, "wait"),
    };
    struct reservation_reply reply;
    struct json_object *parameters = reserve_memory(invocation, request, &reply);

    print_reservation(invocation, &reply.reservation, parameters);
    /* Nobody would know what to release. */
    if (!name && !output_flush())
        ask(invocation, &method_release, &(struct release_request){.id = reply.reservation.id},
            nullptr);
    return STATUS_OK;
}

const struct command command_reserve = {
    .name = "reserve",
    .operands = "SIZE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "set memory aside under a name",
    .details = "Reserves SIZE on the emptiest device that you can use, or on each one named, all\n"
               "or nothing. It lasts until it is released or its time to live ends. Asking again\n"
               "with the same name and size gives the same one. `gpumemctl run` starts a program\n"
               "inside it if $" RESERVATION_VARIABLE " holds its id.\n",
    .examples = "gpumemctl reserve 8G --name nightly --ttl 6h --wait=10m\n"
                "export " RESERVATION_VARIABLE "=$(gpumemctl reserve 8G --quiet)\n",
    .options =
        OPTIONS({"device", 'd', OPTION_TEXTS, "DEVICE", "on this device; may be repeated"},
                {"name", 'n', OPTION_TEXT, "NAME", "its name (default: a new one)"},
                {"ttl", 't', OPTION_TIME, "TIME", "its time to live (default: the most allowed)"},
                {"wait", 'w', OPTION_WAIT, "TIME", "queue for the memory, for TIME at most"},
                {"user", 'u', OPTION_USER, "USER", "for this user (for admins)"},
                {"quiet", 'q', OPTION_FLAG, nullptr, "print only its id"}),
    .run = run_reserve,
};

static const char *reservation_operand(struct invocation *invocation, size_t index)
{
    const char *word = invocation->operands.items[index];

    if (!*word || !text_is_printable(word))
        die_usage(invocation, "\"%.200s\" cannot be a reservation's id or name", word);
    return word;
}

[[noreturn]] static void die_about(struct invocation *invocation, const char *word,
                                   struct fault *fault)
{
    uint64_t uid = value_or(option_number(invocation, "user"), geteuid());

    if (fault->kind == FAULT_NO_SUCH_RESERVATION)
        fail(fault, fault->kind, "\"%.300s\" is no reservation's id, nor the name of one of %s's",
             word, user_name(uid));
    die(invocation, fault);
}

/* The word is an id if it can be, and a name otherwise. */
static struct json_object *ask_either_way(struct invocation *invocation, const char *word,
                                          const struct method *method, const void *by_id,
                                          const void *by_name, void *reply)
{
    struct fault fault;
    struct json_object *parameters = try_ask(invocation, method, by_id, reply, &fault);

    if (!parameters && fault.kind == FAULT_NO_SUCH_RESERVATION)
        parameters = try_ask(invocation, method, by_name, reply, &fault);
    if (!parameters)
        die_about(invocation, word, &fault);
    return parameters;
}

static int run_resize(struct invocation *invocation)
{
    const char *word = reservation_operand(invocation, 0);
    struct resize_request by_id = {.id = word, .size = operand_size(invocation, 1)};
    struct resize_request by_name = {
        .name = word, .uid = option_number(invocation, "user"), .size = by_id.size};
    struct reservation_reply reply;
    struct json_object *parameters =
        ask_either_way(invocation, word, &method_resize, &by_id, &by_name, &reply);

    return print_reservation(invocation, &reply.reservation, parameters);
}

const struct command command_resize = {
    .name = "resize",
    .operands = "RESERVATION SIZE",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "change a reservation's size",
    .details = "Gives a reservation, named by its id or name, a new size on each of its devices.\n"
               "A job that runs inside it is held to the new size at once.\n",
    .examples = "gpumemctl resize nightly 12G\n",
    .options = OPTIONS(OWNER_OPTION),
    .run = run_resize,
};

static int run_release(struct invocation *invocation)
{
    const char *word = reservation_operand(invocation, 0);
    struct release_request by_id = {.id = word};
    struct release_request by_name = {.name = word, .uid = option_number(invocation, "user")};
    struct json_object *parameters =
        ask_either_way(invocation, word, &method_release, &by_id, &by_name, nullptr);

    return invocation->json ? print_json(parameters) : STATUS_OK;
}

const struct command command_release = {
    .name = "release",
    .operands = "RESERVATION",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "end a reservation",
    .details = "Ends a reservation, named by its id or name, and those that came out of it. A\n"
               "job that still runs inside it gets no more memory.\n",
    .examples = "gpumemctl release nightly\n"
                "sudo gpumemctl release --user alice nightly\n",
    .options = OPTIONS(OWNER_OPTION),
    .run = run_release,
};

static void keep_passing(struct json_object *parameters, const char *name, reservation_list listed,
                         struct job_filter filter)
{
    struct json_object *all = json_object_object_get(parameters, name);
    struct json_object *passing = must(json_object_new_array());

    for (size_t i = 0; i < listed.count; i++)
        if (job_passes(&listed.items[i], filter))
            json_object_array_add(passing, json_object_get(json_object_array_get_idx(all, i)));
    json_object_object_add(parameters, name, passing);
}

static int run_reservations(struct invocation *invocation)
{
    struct job_filter filter = {.uid = option_number(invocation, "user")};
    const char *name = chosen_device(invocation, 0);
    struct reservations_reply reply;
    struct json_object *parameters = ask(invocation, &method_list_reservations, nullptr, &reply);

    if (name)
        filter.device = device_id(invocation, name);
    if (invocation->json) {
        keep_passing(parameters, "reservations", reply.reservations, filter);
        keep_passing(parameters, "ended", reply.ended, filter);
        return print_json(parameters);
    }
    print_jobs(invocation, &reply, filter);
    if (!any_job_passes(&reply, filter))
        puts("No reservations.");
    return STATUS_OK;
}

const struct command command_reservations = {
    .name = "reservations",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "list the reservations",
    .details = "Lists each reservation's grants beside their measured use. ENFORCED names the\n"
               "APIs whose enforcement has attached, and OVERRUN marks use above the grant. An\n"
               "elastic one is a job that reserved nothing, and draws on what is neither reserved\n"
               "nor in use. An ended one has lost its reservation, and still holds memory.\n",
    .examples = "gpumemctl reservations --user \"$USER\"\n",
    .options = OPTIONS(DEVICE_OPTION, {"user", 'u', OPTION_USER, "USER", "only this user's"}),
    .run = run_reservations,
};
