#include "proto/fault.h"

#include <json.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/codec.h"
#include "proto/text.h"

struct error_parameters {
    const char *subject;
    const char *message;
    uint64_t requested;
    maybe_u64 available;
};

#define THIS struct error_parameters
/* clang-format off */
#define SUBJECT(name) {name, offsetof(THIS, subject), CODEC_STRING, false, nullptr}
/* clang-format on */
static CODEC_TYPE(with_message, FIELD(message));
static CODEC_TYPE(with_device, SUBJECT("device"));
static CODEC_TYPE(with_interface, SUBJECT("interface"));
static CODEC_TYPE(with_method, SUBJECT("method"));
static CODEC_TYPE(with_parameter, SUBJECT("parameter"));
static CODEC_TYPE(with_limit, SUBJECT("limit"), FIELD(message));
static CODEC_TYPE(with_sizes, FIELD(requested), OPTIONAL(available), FIELD(message));
#undef THIS

static const struct {
    const char *name;
    const struct codec_type *parameters;
    const char *usual_message;
} errors[FAULT_KINDS] = {
    [FAULT_NO_SUCH_DEVICE] = {"io.gpumem.NoSuchDevice", &with_device, "no such device"},
    [FAULT_NO_SUCH_RESERVATION] = {"io.gpumem.NoSuchReservation", &empty_type,
                                   "no such reservation"},
    [FAULT_NOT_ENOUGH_MEMORY] = {"io.gpumem.NotEnoughMemory", &with_sizes, nullptr},
    [FAULT_LIMIT_EXCEEDED] = {"io.gpumem.LimitExceeded", &with_limit, nullptr},
    [FAULT_NOT_READY] = {"io.gpumem.NotReady", &empty_type, "the drivers are still being probed"},
    [FAULT_INVALID_CONFIG] = {"io.gpumem.InvalidConfig", &with_message, nullptr},
    [FAULT_INVALID_REQUEST] = {"io.gpumem.InvalidRequest", &with_message, nullptr},
    [FAULT_CONFLICT] = {"io.gpumem.Conflict", &with_message, nullptr},
    [FAULT_SYSTEM_FAILURE] = {"io.gpumem.SystemFailure", &with_message, nullptr},
    [FAULT_INTERFACE_NOT_FOUND] = {"org.varlink.service.InterfaceNotFound", &with_interface,
                                   "the daemon has no such interface"},
    [FAULT_METHOD_NOT_FOUND] = {"org.varlink.service.MethodNotFound", &with_method,
                                "the daemon has no such method"},
    [FAULT_INVALID_PARAMETER] = {"org.varlink.service.InvalidParameter", &with_parameter,
                                 "invalid parameter"},
    [FAULT_PERMISSION_DENIED] = {"org.varlink.service.PermissionDenied", &empty_type,
                                 "permission denied"},
};

PRINTF_LIKE(4, 0)
static void set(struct fault *fault, enum fault_kind kind, const char *subject, const char *format,
                va_list arguments)
{
    /* Built aside, since the arguments may point into the fault that is being replaced. */
    struct fault fresh = {.kind = kind};

    snprintf(fresh.subject, sizeof(fresh.subject), "%s", subject ? subject : "");
    vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
    text_clean(fresh.subject);
    text_clean(fresh.message);
    *fault = fresh;
}

PRINTF_LIKE(4, 5)
static bool fail_with(struct fault *fault, enum fault_kind kind, const char *subject,
                      const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set(fault, kind, subject, format, arguments);
    va_end(arguments);
    return false;
}

bool fail(struct fault *fault, enum fault_kind kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set(fault, kind, nullptr, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_limit(struct fault *fault, const char *limit, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set(fault, FAULT_LIMIT_EXCEEDED, limit, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_about(struct fault *fault, enum fault_kind kind, const char *subject)
{
    return fail_with(fault, kind, subject, "%s%s%s", errors[kind].usual_message,
                     subject ? ": " : "", subject ? subject : "");
}

const char *fault_name(enum fault_kind kind)
{
    return errors[kind].name ? strrchr(errors[kind].name, '.') + 1 : nullptr;
}

struct json_object *fault_encode(const struct fault *fault)
{
    struct error_parameters parameters = {fault->subject, fault->message, fault->requested,
                                          fault->available};
    struct json_object *reply = json_object_new_object();

    if (codec_add(reply, "error", json_object_new_string(errors[fault->kind].name)) &&
        codec_add(reply, "parameters", codec_encode(errors[fault->kind].parameters, &parameters)))
        return reply;
    json_object_put(reply);
    return nullptr;
}

void fault_decode(const char *error, struct json_object *parameters, struct fault *fault)
{
    struct error_parameters read = {};
    enum fault_kind kind = FAULT_NONE;

    while (kind < FAULT_BAD_REPLY && !same_text(errors[kind].name, error))
        kind++;
    if (kind == FAULT_BAD_REPLY || codec_decode(errors[kind].parameters, parameters, &read))
        fail(fault, FAULT_BAD_REPLY, "the daemon answered with an unknown error, %s", error);
    else if (read.message)
        fail_with(fault, kind, read.subject, "%s", read.message);
    else
        fail_about(fault, kind, read.subject);
    fault->requested = read.requested;
    fault->available = read.available;
}
