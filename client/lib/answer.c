#include "client/lib/answer.h"

#include <errno.h>
#include <json.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/message.h"

/* A longer reply is not worth the memory that remembering it would hold. */
#define MEMO_MOST (64 * KIB)

struct decoded {
    atomic_uint references;
    struct json_object *message;
    const struct codec_type *type;
    bool continues;
    size_t length;        /* of the text, or 0 if it was not kept */
    max_align_t record[]; /* and after it, the text */
};

bool fail_no_memory(struct fault *fault)
{
    return fail(fault, FAULT_SYSTEM_FAILURE, "out of memory");
}

static char *text_of(struct decoded *decoded)
{
    return (char *)decoded->record + decoded->type->size;
}

static struct decoded *decoded_ref(struct decoded *decoded)
{
    atomic_fetch_add(&decoded->references, 1);
    return decoded;
}

void decoded_unref(struct decoded *decoded)
{
    if (!decoded || atomic_fetch_sub(&decoded->references, 1) > 1)
        return;
    json_object_put(decoded->message);
    free(decoded);
}

/* Varlink lets a reply leave out empty parameters. */
static bool ensure_parameters(struct json_object *message, struct fault *fault)
{
    if (json_object_object_get(message, "parameters"))
        return true;
    json_object_object_del(message, "parameters");
    return codec_add(message, "parameters", json_object_new_object()) || fail_no_memory(fault);
}

static struct decoded *decode(const char *text, size_t length, const struct codec_type *type,
                              struct fault *fault)
{
    const char *why;
    size_t kept = length <= MEMO_MOST ? length : 0;
    struct decoded *decoded = malloc(sizeof(*decoded) + type->size + kept);

    if (!decoded) {
        fail_no_memory(fault);
        return NULL;
    }
    *decoded = (struct decoded){1, message_parse(text, length, &why), type, false, kept};
    memcpy(text_of(decoded), text, kept);
    if (!decoded->message)
        fail(fault, FAULT_BAD_REPLY, "cannot read the daemon's reply: %s", why);
    else if (message_open_reply(decoded->message, type, decoded->record, &decoded->continues,
                                fault) &&
             ensure_parameters(decoded->message, fault))
        return decoded;
    if (errno == ENOMEM)
        fail(fault, FAULT_SYSTEM_FAILURE, "out of memory for the daemon's reply");
    decoded_unref(decoded);
    return NULL;
}

static bool remembers(struct decoded *memo, const char *text, size_t length,
                      const struct codec_type *type)
{
    return memo && memo->type == type && memo->length == length &&
           memcmp(text_of(memo), text, length) == 0;
}

bool answer_decode(struct answer *answer, const char *text, size_t length,
                   const struct codec_type *type, void *reply, struct decoded **memo,
                   struct fault *fault)
{
    if (remembers(*memo, text, length, type)) {
        answer->decoded = decoded_ref(*memo);
    } else {
        answer->decoded = decode(text, length, type, fault);
        if (!answer->decoded)
            return false;
        decoded_unref(*memo);
        *memo = answer->decoded->length > 0 ? decoded_ref(answer->decoded) : NULL;
    }
    answer->continues = answer->decoded->continues;
    if (type->size > 0)
        memcpy(reply, answer->decoded->record, type->size);
    return true;
}

const void *answer_record(const struct answer *answer)
{
    return answer->decoded->record;
}

struct json_object *answer_parameters(const struct answer *answer)
{
    return json_object_object_get(answer->decoded->message, "parameters");
}

void answer_free(struct answer *answer)
{
    decoded_unref(answer->decoded);
    for (size_t i = 0; i < answer->n_fds; i++)
        if (answer->fds[i] >= 0)
            close(answer->fds[i]);
    *answer = (struct answer){0};
}
