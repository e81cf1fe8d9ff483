/* gpumemctl limits, fit and env: what a program started from here would get. */
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/lib/environment.h"
#include "proto/text.h"

/* clang-format off */
#define BITS_OPTION {"32-bit", 0, OPTION_FLAG, nullptr, "for a 32-bit program"}
#define PROGRAM_OPTIONS \
    {"platform", 'p', OPTION_TEXT, "NAME", "under this OpenCL platform, or CUDA"}, \
    {"untouched", 0, OPTION_FLAG, nullptr, "for a program that lacks the environment of `env`"}, \
    BITS_OPTION
/* clang-format on */

static struct limits_request describe_program(struct invocation *invocation, const char *device)
{
    return (struct limits_request){
        .id = environment_reservation(),
        .device = device,
        .platform = option_text(invocation, "platform"),
        .visible = visibility_subset(ask_visibility(invocation)),
        .untouched = option_given(invocation, "untouched"),
        .pointer_bits = option_given(invocation, "32-bit") ? known(32) : UNKNOWN,
    };
}

static void print_limits(struct invocation *invocation, const struct limits_reply *reply)
{
    struct text_table *table = TABLE("DEVICE", ">HEAP", ">MAX ALLOC", ">MAX SVM", ">HOST MEMORY",
                                     ">BITS", "PROVED", "NAME");

    EACH (limits, reply->limits) {
        char bits[24];

        snprintf(bits, sizeof(bits), "%" PRIu64, limits->address_bits);
        TABLE_ROW(table, limits->device, format_size(limits->heap_size).text,
                  format_size(limits->max_alloc_size).text,
                  format_maybe_size(limits->max_svm_alloc_size).text,
                  format_maybe_size(limits->host_memory_size).text, bits,
                  limits->proved ? "yes" : "no", device_label(invocation, limits->device));
    }
    table_print(table, 0);
}

static void print_needs(const struct limits_reply *reply)
{
    if (reply->environment.count == 0)
        return;
    puts(environment_matches(reply->environment)
             ? "\nThese limits need this environment, which is set here:"
             : "\nThese limits need this environment, which is NOT set here. Start programs with\n"
               "`gpumemctl run`, or first do: eval \"$(gpumemctl env)\"");
    EACH (variable, reply->environment)
        say("  %s=%s", variable->name, variable->value);
}

static int run_limits(struct invocation *invocation)
{
    struct limits_request request = describe_program(invocation, chosen_device(invocation, 0));
    struct limits_reply reply;
    struct json_object *parameters = ask(invocation, &method_get_limits, &request, &reply);

    if (invocation->json)
        return print_json(parameters);
    print_limits(invocation, &reply);
    if (!request.untouched)
        print_needs(&reply);
    if (reply.conflicts.count > 0)
        puts("\nConflicts:");
    EACH (conflict, reply.conflicts)
        say("  %s", *conflict);
    report_if_no_devices(invocation);
    return STATUS_OK;
}

const struct command command_limits = {
    .name = "limits",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "show what a program may use",
    .details = "Shows your limits on each device: the heap, the largest buffer and SVM block,\n"
               "the host memory that the device also reaches, the width of its addresses, and\n"
               "whether `verify` proved them. Inside a reservation they are the reservation's.\n"
               "If they need driver variables, those follow.\n",
    .examples = "gpumemctl limits\n"
                "gpumemctl limits --platform CUDA 0000:03:00.0\n"
                "gpumemctl limits --json | jq '.limits[].max_alloc_size'\n",
    .options = OPTIONS(DEVICE_OPTION, PROGRAM_OPTIONS),
    .run = run_limits,
};

static void describe_fit(const struct fit *fit, char *text, size_t size)
{
    struct short_text piece = format_size(fit->piece_size);

    if (same_text(fit->verdict, "one_buffer"))
        snprintf(text, size, "as one buffer");
    else if (same_text(fit->verdict, "pieces"))
        snprintf(text, size, "as %" PRIu64 " pieces of %s", fit->pieces, piece.text);
    else if (same_text(fit->verdict, "passes"))
        snprintf(text, size, "in %" PRIu64 " passes of %" PRIu64 " x %s", fit->passes, fit->pieces,
                 piece.text);
    else
        snprintf(text, size, "never");
}

static void print_fits(struct invocation *invocation, const struct fit_reply *reply)
{
    struct text_table *table = TABLE("DEVICE", "FITS", ">PIECE BYTES", ">ALIGNMENT", "NAME");

    EACH (fit, reply->fits) {
        char words[96];
        char bytes[24];

        describe_fit(fit, words, sizeof(words));
        snprintf(bytes, sizeof(bytes), "%" PRIu64, fit->piece_size);
        TABLE_ROW(table, fit->device, words, bytes, format_size(fit->alignment).text,
                  device_label(invocation, fit->device));
        if (fit->fits_host_memory && !same_text(fit->verdict, "one_buffer"))
            table_caption(table, "  It also fits the host memory that this device reaches.");
    }
    table_print(table, 0);
    report_if_no_devices(invocation);
}

static int run_fit(struct invocation *invocation)
{
    uint64_t size = operand_size(invocation, 0);
    struct limits_request program = describe_program(invocation, chosen_device(invocation, 1));
    program.size = size;
    struct fit_reply reply;
    struct json_object *parameters = ask(invocation, &method_fit, &program, &reply);

    if (invocation->json)
        print_json(parameters);
    else
        print_fits(invocation, &reply);
    EACH (fit, reply.fits)
        if (!same_text(fit->verdict, "never"))
            return STATUS_OK;
    return STATUS_NO_ROOM;
}

const struct command command_fit = {
    .name = "fit",
    .operands = "SIZE [DEVICE]",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "say how data of a given size fit",
    .details = "Says whether SIZE fits your limits as one buffer, as several aligned pieces held\n"
               "at once, or only in several passes. It goes by the limits, not by what is free\n"
               "now. The exit status is 5 if no device can take it in any way.\n",
    .examples = "gpumemctl fit 40G\n"
                "gpumemctl fit 6G --32-bit --json\n",
    .options = OPTIONS(DEVICE_OPTION, PROGRAM_OPTIONS),
    .run = run_fit,
};

static bool is_shell_name(const char *name)
{
    static const char allowed[] = "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

    return *name > '9' && name[strspn(name, allowed)] == '\0';
}

static void print_export(const struct variable_value *variable)
{
    printf("export %s='", variable->name);
    for (const char *at = variable->value; *at; at++) {
        if (*at == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*at);
    }
    puts("'");
}

static void check_exports(struct invocation *invocation, string_map environment)
{
    struct fault fault;

    EACH (variable, environment) {
        if (!is_shell_name(variable->name) || !text_is_printable(variable->value)) {
            fail(&fault, FAULT_BAD_REPLY, "the variable \"%s\" is not fit for a shell",
                 variable->name);
            die(invocation, &fault);
        }
    }
}

static int run_env(struct invocation *invocation)
{
    struct limits_request request = describe_program(invocation, nullptr);
    struct limits_reply reply;

    if (option_given(invocation, "device")) {
        request.visible = option_texts(invocation, "device");
        EACH (name, request.visible)
            *name = device_id(invocation, *name);
    }

    struct json_object *parameters = ask(invocation, &method_get_limits, &request, &reply);
    if (invocation->json)
        return print_json(parameters);
    check_exports(invocation, reply.environment);
    EACH (variable, reply.environment)
        print_export(variable);
    EACH (conflict, reply.conflicts)
        complain("%s", *conflict);
    return STATUS_OK;
}

const struct command command_env = {
    .name = "env",
    .summary = "print the driver variables that unlock those limits",
    .details = "Prints, for a POSIX shell, the driver variables under which your limits hold on\n"
               "every device that you see. Most drivers need none, and then it prints nothing.\n"
               "This enforces nothing; `gpumemctl run` does.\n",
    .examples = "eval \"$(gpumemctl env)\"\n",
    .options =
        OPTIONS({"device", 'd', OPTION_TEXTS, "DEVICE", "serve only this device; may be repeated"},
                BITS_OPTION),
    .run = run_env,
};
