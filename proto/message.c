#include "proto/message.h"

#include <ctype.h>
#include <errno.h>
#include <json.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>

#include "proto/text.h"

struct reply_envelope {
    const char *error;
    bool continues;
};

#define THIS struct call_envelope
static CODEC_TYPE(call_envelope_type, FIELD(method), OPTIONAL(more), OPTIONAL(oneway),
                  OPTIONAL(upgrade));
#undef THIS

#define THIS struct reply_envelope
static CODEC_TYPE(reply_envelope_type, OPTIONAL(error), OPTIONAL(continues));
#undef THIS

/* json-c cuts a key at a NUL, so "a\u0000z" would pass for "a". */
static bool holds_nul(const char *text, size_t length)
{
    const char *end = text + length;

    for (const char *at = text; at < end && (at = memchr(at, '\\', (size_t)(end - at))); at += 2) {
        if (end - at < 6)
            break;
        if (memcmp(at, "\\u0000", 6) == 0)
            return true;
    }
    return memchr(text, '\0', length);
}

static const char *check_bytes(const char *text, size_t length)
{
    if (length > INT_MAX)
        return "too long";
    if (!text_is_utf8(text, length))
        return "not valid UTF-8";
    return holds_nul(text, length) ? "a NUL character in the text" : nullptr;
}

/* Up to and with the next colon, and either all ASCII or none. */
static size_t piece_length(const char *text, size_t length)
{
    size_t end = 0;

    while (end < length && isascii(text[end]) == isascii(text[0]))
        if (text[end++] == ':')
            break;
    return end;
}

/*
 * json-c before 0.17 overlooks failed allocations: it drops text, and crashes on a member whose
 * name it lost. Only errno tells, and the next number clears that. So it gets one member at a time.
 * Returns how much was read.
 */
static size_t feed(struct json_tokener *tokener, const char *text, size_t length,
                   struct json_object **message)
{
    size_t read = 0;

    do {
        size_t piece = piece_length(text + read, length - read);

        /* In strict mode, json-c 0.18 takes each byte beyond ASCII for a control character. */
        json_tokener_set_flags(tokener, piece > 0 && isascii(text[read]) ? JSON_TOKENER_STRICT : 0);
        *message = json_tokener_parse_ex(tokener, text + read, (int)piece);
        read += json_tokener_get_parse_end(tokener);
    } while (errno != ENOMEM && read < length &&
             json_tokener_get_error(tokener) == json_tokener_continue);
    return read;
}

static const char *parse(struct json_tokener *tokener, const char *text, size_t length,
                         struct json_object **message)
{
    /* json-c copies the thread's locale for each piece, unless that is the plain C one. */
    locale_t usual = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
    size_t read = feed(tokener, text, length, message);
    enum json_tokener_error error = json_tokener_get_error(tokener);

    freelocale(uselocale(usual));
    if (errno == ENOMEM)
        return "out of memory";
    if (error == json_tokener_continue)
        return "not a whole JSON object";
    if (error != json_tokener_success)
        return json_tokener_error_desc(error);
    if (read != length)
        return "text after the JSON object";
    return json_object_is_type(*message, json_type_object) ? nullptr : "not a JSON object";
}

struct json_object *message_parse(const char *text, size_t length, const char **why)
{
    struct json_object *message = nullptr;

    errno = 0;
    *why = check_bytes(text, length);
    if (*why)
        return nullptr;

    struct json_tokener *tokener = json_tokener_new_ex(MESSAGE_MAX_DEPTH);
    if (!tokener) {
        *why = "out of memory";
        return nullptr;
    }
    *why = parse(tokener, text, length, &message);
    json_tokener_free(tokener);
    if (!*why)
        return message;
    json_object_put(message);
    return nullptr;
}

const char *message_print(struct json_object *message, size_t *length)
{
    if (!message)
        return nullptr;
    errno = 0;
    const char *text = json_object_to_json_string_length(
        message, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, length);
    return errno == ENOMEM ? nullptr : text;
}

struct json_object *message_read_record(const char *text, size_t length,
                                        const struct codec_type *type, void *record,
                                        const char **why)
{
    struct json_object *message = message_parse(text, length, why);

    if (!message || !codec_decode(type, message, record))
        return message;
    *why = "a field is missing or wrong";
    json_object_put(message);
    return nullptr;
}

bool message_write_record(int fd, const struct codec_type *type, const void *record)
{
    size_t length;
    struct json_object *message = codec_encode(type, record);
    const char *text = message_print(message, &length);
    bool written = text && dprintf(fd, "%s\n", text) >= 0;

    json_object_put(message);
    return written;
}

/* Gives `message` its parameters and, unless it is nullptr, a flag; or frees it. */
static struct json_object *complete(struct json_object *message, const struct codec_type *type,
                                    const void *parameters, const char *flag)
{
    if (codec_add(message, "parameters", codec_encode(type, parameters)) &&
        (!flag || codec_add(message, flag, json_object_new_boolean(true))))
        return message;
    json_object_put(message);
    return nullptr;
}

struct json_object *message_new_call(const struct method *method, const void *request, bool more)
{
    struct json_object *message = json_object_new_object();

    if (codec_add(message, "method", json_object_new_string(method->name)))
        return complete(message, method->request, request, more ? "more" : nullptr);
    json_object_put(message);
    return nullptr;
}

struct json_object *message_new_reply(const struct codec_type *type, const void *reply,
                                      bool continues)
{
    return complete(json_object_new_object(), type, reply, continues ? "continues" : nullptr);
}

bool message_open_call(struct json_object *message, struct call_envelope *call, struct fault *fault)
{
    struct json_object_iter member;
    const char *wrong = codec_decode(&call_envelope_type, message, call);

    call->parameters = json_object_object_get(message, "parameters");
    if (call->parameters && !json_object_is_type(call->parameters, json_type_object))
        wrong = "parameters";
    if (wrong)
        return fail(fault, FAULT_INVALID_REQUEST, "\"%s\" is missing or has the wrong type", wrong);

    /* A misspelt "parameters" must not pass for a call that has none. */
    json_object_object_foreachC (message, member)
        if (!same_text(member.key, "method") && !same_text(member.key, "parameters") &&
            !same_text(member.key, "more") && !same_text(member.key, "oneway") &&
            !same_text(member.key, "upgrade"))
            return fail(fault, FAULT_INVALID_REQUEST,
                        "a call has no member \"%.64s\"; its arguments go in \"parameters\"",
                        member.key);
    return true;
}

bool message_open_reply(struct json_object *message, const struct codec_type *type, void *reply,
                        bool *continues, struct fault *fault)
{
    struct reply_envelope envelope;
    struct json_object *parameters = json_object_object_get(message, "parameters");
    const char *wrong = codec_decode(&reply_envelope_type, message, &envelope);

    *continues = envelope.continues;
    if (!wrong && envelope.error) {
        fault_decode(envelope.error, parameters, fault);
        return false;
    }
    if (!wrong)
        wrong = codec_decode(type, parameters, reply);
    return !wrong || fail(fault, FAULT_BAD_REPLY, "the daemon's reply has no valid \"%s\"", wrong);
}
