#include "daemon/methods/methods.h"

#include <errno.h>

#include "daemon/service/discovery.h"
#include "daemon/service/service.h"

struct route {
    const struct method *method;
    handler *handle;
    bool needs_table; /* it waits for the first probe */
    bool admins_only;
};

static const struct route routes[] = {
    {&method_get_limits, handle_get_limits, .needs_table = true},
    {&method_get_capacity, handle_get_capacity, .needs_table = true},
    {&method_list_devices, handle_list_devices, .needs_table = true},
    {&method_reserve, handle_reserve, .needs_table = true},
    {&method_resize, handle_resize, .needs_table = true},
    {&method_release, handle_release, .needs_table = false},
    {&method_list_reservations, handle_list_reservations, .needs_table = true},
    {&method_join, handle_join, .needs_table = false},
    {&method_attach, handle_attach, .needs_table = true},
    {&method_extend, handle_extend, .needs_table = true},
    {&method_get_use, handle_get_use, .needs_table = true},
    {&method_fit, handle_fit, .needs_table = true},
    {&method_explain, handle_explain, .needs_table = true},
    {&method_get_statistics, handle_get_statistics, .needs_table = false},
    {&method_verify, handle_verify, .needs_table = true, .admins_only = true},
    {&method_reload, handle_reload, .admins_only = true},
    {&method_rescan, handle_rescan, .admins_only = true},
    {&method_get_info, handle_get_info, .needs_table = false},
    {&method_get_interface_description, handle_get_interface_description, .needs_table = false},
};

static const struct route *find_route(const char *method, struct fault *fault)
{
    const char *last_dot = strrchr(method, '.');
    size_t prefix = last_dot ? (size_t)(last_dot - method) + 1 : 0;
    bool interface_is_ours = false;

    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        const char *name = route->method->name;

        if (same_text(name, method))
            return route;
        interface_is_ours |= strncmp(name, method, prefix) == 0 && !strchr(name + prefix, '.');
    }
    if (interface_is_ours || !last_dot) {
        fail_about(fault, FAULT_METHOD_NOT_FOUND, method);
    } else {
        char *interface = must(strndup(method, prefix - 1));

        fail_about(fault, FAULT_INTERFACE_NOT_FOUND, interface);
        free(interface);
    }
    return nullptr;
}

static bool decode_request(struct call *call, struct fault *fault)
{
    const struct codec_type *type = call->method->request;
    void *request = arena_calloc(&call->arena, 1, type->size);
    const char *wrong = codec_find_stranger(type, call->envelope.parameters);

    call->request = request;
    errno = 0;
    if (!wrong)
        wrong = codec_decode(type, call->envelope.parameters, request);
    if (wrong && errno == ENOMEM)
        return fail(fault, FAULT_SYSTEM_FAILURE, "out of memory");
    return !wrong || fail_about(fault, FAULT_INVALID_PARAMETER, wrong);
}

static void handle(const struct route *route, struct call *call)
{
    struct service *service = call->context;
    struct fault fault;

    if (route->needs_table && discovery_is_awaited(service))
        call_park(call, &service->discovery.awaiting_table);
    else if (!route->handle(service, call, &fault))
        call_fail(call, &fault);
}

/* A handler that had to wait begins again, since anything may have changed meanwhile. */
static void resume(struct call *call)
{
    struct fault fault;

    service_refresh(call->context);
    handle(find_route(call->method->name, &fault), call);
}

static bool accept_call(struct service *service, struct call *call, const struct route *route,
                        struct fault *fault)
{
    call->method = route->method;
    if (route->admins_only && !quota_is_admin(&service->quota, call->peer->user.uid))
        return fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
    return decode_request(call, fault);
}

void methods_dispatch(struct call *call)
{
    struct service *service = call->context;
    struct fault fault;
    const struct route *route = find_route(call->envelope.method, &fault);

    if (!route || !accept_call(service, call, route, &fault)) {
        call_fail(call, &fault);
        return;
    }
    call->resume = resume;
    handle(route, call);
}
