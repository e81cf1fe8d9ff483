/* Whole JSON messages: strict parsing, printing, and Varlink's envelopes. */
#pragma once

#include "proto/fault.h"
#include "proto/methods.h"

#define MESSAGE_MAX_DEPTH 16

/*
 * Parses exactly one JSON object. Returns nullptr and sets `*why` for anything else. After this,
 * and after decoding the result, errno is ENOMEM only if memory ran out.
 */
struct json_object *message_parse(const char *text, size_t length, const char **why);

/* One line, which lives as long as `message` does. nullptr if that is nullptr, or memory ran out.
 */
const char *message_print(struct json_object *message, size_t *length);

/* Parses `text` into `record`. Returns the tree that keeps the record alive, or nullptr and why. */
struct json_object *message_read_record(const char *text, size_t length,
                                        const struct codec_type *type, void *record,
                                        const char **why);

/* Writes `record` as one line. Returns false with errno set. */
bool message_write_record(int fd, const struct codec_type *type, const void *record);

/* These two return a new message, or nullptr if memory ran out. */
struct json_object *message_new_call(const struct method *method, const void *request, bool more);
struct json_object *message_new_reply(const struct codec_type *type, const void *reply,
                                      bool continues);

struct call_envelope {
    const char *method;
    bool more;
    bool oneway;
    bool upgrade;                   /* no method takes it up */
    struct json_object *parameters; /* nullptr if left out */
};

bool message_open_call(struct json_object *message, struct call_envelope *call,
                       struct fault *fault);

/* Decodes a reply's parameters into `reply`, or its error into `fault`. */
bool message_open_reply(struct json_object *message, const struct codec_type *type, void *reply,
                        bool *continues, struct fault *fault);
