/* gpumemctl verify */
#include <stdio.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"

static void add_verdict(struct text_table *table, const struct verdict *verdict)
{
    const struct proof *proof = verdict->proof;

    TABLE_ROW(table, verdict->device, verdict->platform, verdict->outcome,
              proof ? format_size(proof->total_size).text : nullptr,
              proof ? format_size(proof->max_alloc_size).text : nullptr,
              proof && proof->spilled ? "more spills to the host" : "");
    if (verdict->message)
        table_caption(table, "  %s", verdict->message);
}

static void print_verdicts(const struct verify_reply *reply)
{
    struct text_table *table =
        TABLE("DEVICE", "PLATFORM", "OUTCOME", ">TOTAL", ">LARGEST BUFFER", "NOTE");

    EACH (verdict, reply->verdicts)
        add_verdict(table, verdict);
    table_print(table, 0);
    if (reply->verdicts.count == 0)
        puts("There is nothing to verify.");
}

static int worst_outcome(const struct verify_reply *reply)
{
    int status = STATUS_OK;

    EACH (verdict, reply->verdicts) {
        if (same_text(verdict->outcome, "failed"))
            return STATUS_FAILED;
        if (same_text(verdict->outcome, "declined"))
            status = STATUS_DECLINED;
    }
    return status;
}

/* Shows the progress, and leaves the last reply in `reply`. */
static bool await_verdicts(struct client *client, struct connection *stream,
                           struct verify_reply *reply, struct raw_reply *raw, struct fault *fault)
{
    while (connection_receive(stream, &method_verify, reply, raw,
                              client_deadline(client, &method_verify), fault)) {
        if (!raw->continues)
            return true;
        if (reply->progress)
            complain("%s (%s): %s", reply->progress->device, reply->progress->platform,
                     reply->progress->message);
        raw_reply_free(raw);
    }
    return false;
}

static int run_verify(struct invocation *invocation)
{
    struct verify_request request = {chosen_device(invocation, 0), option_given(invocation, "new")};
    struct verify_reply reply;
    struct raw_reply raw;
    struct fault fault;

    /* A quick call first, so that a daemon that hangs is not mistaken for a long verification. */
    ask_visibility(invocation);

    struct connection *stream = client_stream(invocation->client, &method_verify, &request, &fault);
    bool ended = stream && await_verdicts(invocation->client, stream, &reply, &raw, &fault);
    connection_close(stream);
    if (!ended)
        die(invocation, &fault);
    if (invocation->json)
        print_json(raw_reply_parameters(&raw));
    else
        print_verdicts(&reply);

    int status = worst_outcome(&reply);
    raw_reply_free(&raw);
    return status;
}

const struct command command_verify = {
    .name = "verify",
    .operands = "[DEVICE]",
    .most_operands = 1,
    .summary = "prove the limits by writing and reading back",
    .details = "Finds the largest buffer and the total that really work, and makes them the\n"
               "limits for this card and driver version. It fills the device, so it declines one\n"
               "that is computing. Progress goes to standard error. The exit status is 1 if a\n"
               "proof failed, and otherwise 8 if a device was declined. For admins.\n",
    .examples = "sudo gpumemctl verify\n"
                "sudo gpumemctl verify --new\n",
    .options = OPTIONS(DEVICE_OPTION, {"new", 0, OPTION_FLAG, nullptr,
                                       "only cards and drivers that have no proof"}),
    .run = run_verify,
};
