#include "client/lib/raw_reply.h"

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

bool raw_reply_decode(struct raw_reply *raw, const char *text, size_t length,
                      const struct codec_type *type, void *reply, struct fault *fault)
{
    const char *why;

    raw->message = message_parse(text, length, &why);
    if (!raw->message)
        fail(fault, FAULT_BAD_REPLY, "cannot read the daemon's reply: %s", why);
    else if (message_open_reply(raw->message, type, reply, &raw->continues, fault) &&
             ensure_parameters(raw->message, fault))
        return true;
    if (errno == ENOMEM)
        fail(fault, FAULT_SYSTEM_FAILURE, "out of memory for the daemon's reply");
    return false;
}

struct json_object *raw_reply_parameters(const struct raw_reply *raw)
{
    return json_object_object_get(raw->message, "parameters");
}

void raw_reply_close_fds(struct raw_reply *raw)
{
    for (size_t i = 0; i < raw->n_fds; i++)
        if (raw->fds[i] >= 0)
            close(raw->fds[i]);
    raw->n_fds = 0;
}

void raw_reply_free(struct raw_reply *raw)
{
    raw_reply_close_fds(raw);
    json_object_put(raw->message);
    *raw = (struct raw_reply){};
}
