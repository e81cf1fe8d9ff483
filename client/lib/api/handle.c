#include "client/lib/api/handle.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/text.h"

static thread_local char last_error[sizeof(((struct fault *)0)->message)];

static const gpumem_status statuses[FAULT_KINDS] = {
    [FAULT_NO_SUCH_DEVICE] = GPUMEM_ERROR_NO_SUCH_DEVICE,
    [FAULT_NO_SUCH_RESERVATION] = GPUMEM_ERROR_NO_SUCH_RESERVATION,
    [FAULT_NOT_ENOUGH_MEMORY] = GPUMEM_ERROR_NOT_ENOUGH_MEMORY,
    [FAULT_LIMIT_EXCEEDED] = GPUMEM_ERROR_LIMIT_EXCEEDED,
    [FAULT_NOT_READY] = GPUMEM_ERROR_NOT_READY,
    [FAULT_INVALID_REQUEST] = GPUMEM_ERROR_INVALID_ARGUMENT,
    [FAULT_CONFLICT] = GPUMEM_ERROR_CONFLICT,
    [FAULT_SYSTEM_FAILURE] = GPUMEM_ERROR_SYSTEM,
    [FAULT_INVALID_PARAMETER] = GPUMEM_ERROR_INVALID_ARGUMENT,
    [FAULT_PERMISSION_DENIED] = GPUMEM_ERROR_PERMISSION_DENIED,
    [FAULT_NO_DAEMON] = GPUMEM_ERROR_NO_DAEMON,
    [FAULT_TIMED_OUT] = GPUMEM_ERROR_TIMED_OUT,
};

gpumem_status report_as(gpumem_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(last_error, sizeof(last_error), format, arguments);
    va_end(arguments);
    text_clean(last_error);
    return status;
}

gpumem_status report(const struct fault *fault)
{
    gpumem_status status = statuses[fault->kind];

    return report_as(status < 0 ? status : GPUMEM_ERROR_PROTOCOL, "%s", self_describe(fault));
}

const char *gpumem_last_error(void)
{
    return last_error;
}

bool require(const void *argument, const char *what, struct fault *fault)
{
    return argument || fail(fault, FAULT_INVALID_PARAMETER, "%s is NULL", what);
}

bool require_printable(const char *text, const char *what, struct fault *fault)
{
    return !text || text_is_printable(text) ||
           fail(fault, FAULT_INVALID_PARAMETER, "%s is not printable UTF-8", what);
}

bool require_size(uint64_t size, struct fault *fault)
{
    return (size > 0 && size <= WIRE_INT_MAX) ||
           fail(fault, FAULT_INVALID_PARAMETER, "a size must be above 0 and at most 2^53 bytes");
}

gpumem *gpumem_new(const char *socket_path)
{
    gpumem *service = calloc(1, sizeof(*service));

    if (service)
        service->client = client_new(socket_path);
    if (service && service->client)
        return service;
    free(service);
    report_as(GPUMEM_ERROR_SYSTEM, "out of memory");
    return nullptr;
}

void gpumem_free(gpumem *service)
{
    if (!service)
        return;
    client_free(service->client);
    free(service);
}

void gpumem_set_timeout(gpumem *service, uint64_t milliseconds)
{
    if (service)
        client_set_timeout(service->client, milliseconds > 0 ? milliseconds : CLIENT_TIMEOUT_MS);
}
