#include "client/lib/api/results.h"
#include "client/lib/api/view.h"

/* `size` is unknown for the limits themselves, and known for how that size fits them. */
struct inquiry {
    const char *device;
    const char *platform;
    maybe_u64 size;
};

static bool check_one(size_t count, const char *device, struct raw_reply *raw, struct fault *fault)
{
    if (count == 1)
        return true;
    raw_reply_free(raw);
    return fail(fault, FAULT_BAD_REPLY, "the daemon gave %zu answers about %s", count, device);
}

static bool ask_fit(gpumem *service, const struct limits_request *program, uint64_t size,
                    struct result **result, struct fault *fault)
{
    struct fit_request request = self_fit_request(program, size);
    struct fit_reply reply;
    struct raw_reply raw;

    return client_call(service->client, &method_fit, &request, &reply, &raw, fault) &&
           check_one(reply.fits.count, request.device, &raw, fault) &&
           RESULTS_NEW(result, reply.fits, &raw, fault);
}

static bool ask_about_named(gpumem *service, struct inquiry inquiry, struct result **result,
                            struct fault *fault)
{
    struct limits_request request = {.device = inquiry.device, .platform = inquiry.platform};
    struct limits_reply reply;
    struct raw_reply raw;
    struct view *view = view_get_limits(service, &request, &reply, &raw, fault);

    if (!view)
        return false;

    bool answered = inquiry.size.known
                        ? ask_fit(service, &request, inquiry.size.value, result, fault)
                        : check_one(reply.limits.count, request.device, &raw, fault) &&
                              RESULTS_NEW(result, reply.limits, &raw, fault);
    raw_reply_free(&raw);
    view_give_back(service, view);
    return answered;
}

static gpumem_status ask_about(gpumem *service, struct inquiry inquiry, struct result **result)
{
    gpumem_device *device = NULL;
    struct fault fault;

    if (!inquiry.device) {
        gpumem_status status = gpumem_find_device(service, NULL, &device);

        if (status < 0)
            return status;
        inquiry.device = gpumem_device_id(device);
    }

    bool answered = require_printable(inquiry.device, "the device's name", &fault) &&
                    require_printable(inquiry.platform, "the platform's name", &fault) &&
                    ask_about_named(service, inquiry, result, &fault);
    gpumem_device_free(device);
    return answered ? GPUMEM_OK : report(&fault);
}

gpumem_status gpumem_get_limits(gpumem *service, const char *device, const char *platform,
                                gpumem_limits **limits)
{
    struct result *result = NULL;
    struct fault fault;

    if (!BEGIN(service, limits, &fault))
        return report(&fault);

    gpumem_status status = ask_about(service, (struct inquiry){device, platform, UNKNOWN}, &result);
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
    struct result *result = NULL;
    struct fault fault;

    if (!BEGIN(service, fit, &fault) || !require_size(size, &fault))
        return report(&fault);

    gpumem_status status =
        ask_about(service, (struct inquiry){device, platform, known(size)}, &result);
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
