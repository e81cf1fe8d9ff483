#include "client/lib/answer.h"

#include <errno.h>
#include <json.h>
#include <unistd.h>

#include "proto/message.h"

bool fail_no_memory(struct fault *fault)
{
    return fail(fault, FAULT_SYSTEM_FAILURE, "out of memory");
}

/* Varlink lets a reply leave out empty parameters. */
static bool ensure_parameters(struct json_object *message, struct fault *fault)
{
    if (json_object_object_get(message, "parameters"))
        return true;
    json_object_object_del(message, "parameters");
    return codec_add(message, "parameters", json_object_new_object()) || fail_no_memory(fault);
}

bool answer_decode(struct answer *answer, const char *text, size_t length,
                   const struct codec_type *type, void *reply, struct fault *fault)
{
    const char *why;

    answer->message = message_parse(text, length, &why);
    if (!answer->message)
        fail(fault, FAULT_BAD_REPLY, "cannot read the daemon's reply: %s", why);
    else if (message_open_reply(answer->message, type, reply, &answer->continues, fault) &&
             ensure_parameters(answer->message, fault))
        return true;
    if (errno == ENOMEM)
        fail(fault, FAULT_SYSTEM_FAILURE, "out of memory for the daemon's reply");
    return false;
}

struct json_object *answer_parameters(const struct answer *answer)
{
    return json_object_object_get(answer->message, "parameters");
}

void answer_free(struct answer *answer)
{
    json_object_put(answer->message);
    for (size_t i = 0; i < answer->n_fds; i++)
        if (answer->fds[i] >= 0)
            close(answer->fds[i]);
    *answer = (struct answer){0};
}
