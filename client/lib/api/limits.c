#include <stdlib.h>

#include "client/lib/api/results.h"
#include "client/lib/environment.h"

/* Either reply is a list of one, and says whether the process lacks its environment. */
union either_reply {
    struct limits_reply limits;
    struct fit_reply fit;
};

static bool ask(gpumem *service, const struct limits_request *request, struct result **result,
                bool *untouched, struct fault *fault)
{
    bool fit = request->size > 0;
    union either_reply reply;
    struct raw_reply raw;

    if (!client_call(service->client, fit ? &method_fit : &method_get_limits, request, &reply, &raw,
                     fault))
        return self_blame_environment(fault);
    *untouched = fit ? reply.fit.untouched : reply.limits.untouched;
    if ((fit ? reply.fit.fits.count : reply.limits.limits.count) == 1)
        return fit ? RESULTS_NEW(result, reply.fit.fits, &raw, fault)
                   : RESULTS_NEW(result, reply.limits.limits, &raw, fault);
    raw_reply_free(&raw);
    return fail(fault, FAULT_BAD_REPLY, "the daemon did not give one answer about %s",
                request->device);
}

/* The environment that all devices need may be more than those that the process sees do. */
static bool ask_as_this_process(gpumem *service, struct limits_request request,
                                struct result **result, struct fault *fault)
{
    struct visibility visibility = {};
    bool untouched = false;

    if (!ask(service, &request, result, &untouched, fault))
        return false;

    bool answered = !untouched || visibility_read(&visibility, service->client, fault);
    request.visible = visibility_subset(&visibility);
    if (!answered || request.visible.items) {
        results_free(*result);
        *result = nullptr;
        answered = answered && ask(service, &request, result, &untouched, fault);
    }
    visibility_free(&visibility);
    return answered;
}

/* With a size, it asks how that fits the limits. */
static gpumem_status ask_about(gpumem *service, struct limits_request request,
                               struct result **result)
{
    gpumem_device *device = nullptr;
    struct fault fault;

    if (!request.device) {
        gpumem_status status = gpumem_find_device(service, nullptr, &device);

        if (status < 0)
            return status;
        request.device = gpumem_device_id(device);
    }
    request.id = environment_reservation();
    request.pointer_bits = SELF_POINTER_BITS;

    bool answered =
        require_printable(request.device, "the device's name", &fault) &&
        require_printable(request.platform, "the platform's name", &fault) &&
        (environment_read_driver_variables(&request.variables) || fail_no_memory(&fault)) &&
        ask_as_this_process(service, request, result, &fault);
    free(request.variables.items);
    gpumem_device_free(device);
    return answered ? GPUMEM_OK : report(&fault);
}

gpumem_status gpumem_get_limits(gpumem *service, const char *device, const char *platform,
                                gpumem_limits **limits)
{
    struct result *result = nullptr;
    struct fault fault;

    if (!BEGIN(service, limits, &fault))
        return report(&fault);

    gpumem_status status = ask_about(
        service, (struct limits_request){.device = device, .platform = platform}, &result);
    *limits = (gpumem_limits *)result;
    return status;
}

void gpumem_limits_free(gpumem_limits *limits)
{
    results_free(limits);
}

static const struct limits *limits_of(const gpumem_limits *limits)
{
    return result_record(limits);
}

const char *gpumem_limits_device(const gpumem_limits *limits)
{
    return limits_of(limits)->device;
}

uint64_t gpumem_limits_heap_size(const gpumem_limits *limits)
{
    return limits_of(limits)->heap_size;
}

uint64_t gpumem_limits_max_alloc_size(const gpumem_limits *limits)
{
    return limits_of(limits)->max_alloc_size;
}

bool gpumem_limits_max_svm_alloc_size(const gpumem_limits *limits, uint64_t *size)
{
    return tell(limits_of(limits)->max_svm_alloc_size, size);
}

bool gpumem_limits_host_memory_size(const gpumem_limits *limits, uint64_t *size)
{
    return tell(limits_of(limits)->host_memory_size, size);
}

unsigned gpumem_limits_address_bits(const gpumem_limits *limits)
{
    return (unsigned)limits_of(limits)->address_bits;
}

bool gpumem_limits_proved(const gpumem_limits *limits)
{
    return limits_of(limits)->proved;
}

gpumem_status gpumem_get_fit(gpumem *service, const char *device, const char *platform,
                             uint64_t size, gpumem_fit **fit)
{
    struct result *result = nullptr;
    struct fault fault;

    if (!BEGIN(service, fit, &fault) || !require_size(size, &fault))
        return report(&fault);

    gpumem_status status = ask_about(
        service, (struct limits_request){.device = device, .platform = platform, .size = size},
        &result);
    *fit = (gpumem_fit *)result;
    return status;
}

void gpumem_fit_free(gpumem_fit *fit)
{
    results_free(fit);
}

static const struct fit *fit_of(const gpumem_fit *fit)
{
    return result_record(fit);
}

uint64_t gpumem_fit_passes(const gpumem_fit *fit)
{
    return same_text(fit_of(fit)->verdict, "never") ? 0 : fit_of(fit)->passes;
}

uint64_t gpumem_fit_pieces(const gpumem_fit *fit)
{
    return fit_of(fit)->pieces;
}

uint64_t gpumem_fit_piece_size(const gpumem_fit *fit)
{
    return fit_of(fit)->piece_size;
}

uint64_t gpumem_fit_alignment(const gpumem_fit *fit)
{
    return fit_of(fit)->alignment;
}

bool gpumem_fit_in_host_memory(const gpumem_fit *fit)
{
    return fit_of(fit)->fits_host_memory;
}
