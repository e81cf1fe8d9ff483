#include "client/lib/api/results.h"
#include "client/lib/loader.h"

static bool hand_out(const struct reservation_reply *reply, struct raw_reply *raw,
                     gpumem_reservation **reservation, struct fault *fault)
{
    struct result *result;

    enforcement_follow_job();
    if (!results_new(&result, &reply->reservation, sizeof(reply->reservation), 1, raw, fault))
        return false;
    *reservation = (gpumem_reservation *)result;
    return true;
}

/* For the methods that return one reservation. */
static bool call_for_one(gpumem *service, const struct method *method, const void *request,
                         gpumem_reservation **reservation, struct fault *fault)
{
    struct reservation_reply reply;
    struct raw_reply raw;

    return client_call(service->client, method, request, &reply, &raw, fault) &&
           hand_out(&reply, &raw, reservation, fault);
}

static bool read_devices(const char *const *devices, string_list *list, struct fault *fault)
{
    *list = (string_list){(const char **)devices, 0};
    for (; devices && devices[list->count]; list->count++)
        if (!require_printable(devices[list->count], "a device's name", fault))
            return false;
    return !devices || list->count > 0 ||
           fail(fault, FAULT_INVALID_PARAMETER,
                "the array of devices is empty; for any, pass NULL");
}

static gpumem_status reserve(gpumem *service, struct reserve_request request,
                             const char *const *devices, gpumem_reservation **reservation)
{
    struct visibility visibility;
    struct reservation_reply reply;
    struct raw_reply raw;
    struct fault fault;

    if (!BEGIN(service, reservation, &fault) || !require_size(request.size, &fault) ||
        !require_printable(request.name, "the name", &fault) ||
        !read_devices(devices, &request.devices, &fault) ||
        !visibility_read(&visibility, service->client, &fault))
        return report(&fault);

    bool granted = self_reserve(&visibility, request, &reply, &raw, &fault) &&
                   hand_out(&reply, &raw, reservation, &fault);
    visibility_free(&visibility);
    return granted ? GPUMEM_OK : report(&fault);
}

static maybe_u64 unless_zero(uint64_t value)
{
    return value > 0 ? known(value) : UNKNOWN;
}

static maybe_u64 unless_self(uid_t owner)
{
    return owner != GPUMEM_SELF ? known(owner) : UNKNOWN;
}

gpumem_status gpumem_reserve(gpumem *service, uint64_t size, const char *const *devices,
                             uint64_t wait_ms, gpumem_reservation **reservation)
{
    struct reserve_request request = {.size = size, .wait_ms = unless_zero(wait_ms)};

    return reserve(service, request, devices, reservation);
}

gpumem_status gpumem_reserve_named(gpumem *service, const char *name, uid_t owner, uint64_t ttl_ms,
                                   uint64_t size, const char *const *devices, uint64_t wait_ms,
                                   gpumem_reservation **reservation)
{
    struct reserve_request request = {.size = size,
                                      .name = name,
                                      .uid = unless_self(owner),
                                      .ttl_ms = unless_zero(ttl_ms),
                                      .wait_ms = unless_zero(wait_ms)};
    struct fault fault;

    if (!BEGIN(service, reservation, &fault) || !require(name, "the name", &fault))
        return report(&fault);
    return reserve(service, request, devices, reservation);
}

static bool require_text(const char *text, const char *what, struct fault *fault)
{
    return require(text, what, fault) && require_printable(text, what, fault);
}

gpumem_status gpumem_join(gpumem *service, const char *id, gpumem_reservation **reservation)
{
    struct join_request request = {.id = id};
    struct fault fault;

    if (!BEGIN(service, reservation, &fault) || !require_text(id, "the id", &fault) ||
        !call_for_one(service, &method_join, &request, reservation, &fault))
        return report(&fault);
    return GPUMEM_OK;
}

gpumem_status gpumem_resize(gpumem *service, const char *id, uint64_t size,
                            gpumem_reservation **reservation)
{
    struct resize_request request = {.id = id, .size = size};
    struct fault fault;

    if (!BEGIN(service, reservation, &fault) || !require_text(id, "the id", &fault) ||
        !require_size(size, &fault) ||
        !call_for_one(service, &method_resize, &request, reservation, &fault))
        return report(&fault);
    return GPUMEM_OK;
}

static gpumem_status release(gpumem *service, struct release_request request, const char *what)
{
    struct raw_reply raw;
    struct fault fault;

    if (!require(service, "the handle", &fault) ||
        !require_text(request.id ? request.id : request.name, what, &fault) ||
        !client_call(service->client, &method_release, &request, nullptr, &raw, &fault))
        return report(&fault);
    raw_reply_free(&raw);
    return GPUMEM_OK;
}

gpumem_status gpumem_release(gpumem *service, const char *id)
{
    return release(service, (struct release_request){.id = id}, "the id");
}

gpumem_status gpumem_release_named(gpumem *service, const char *name, uid_t owner)
{
    return release(service, (struct release_request){.name = name, .uid = unless_self(owner)},
                   "the name");
}

gpumem_status gpumem_list_reservations(gpumem *service, gpumem_reservation **first)
{
    struct reservations_reply reply;
    struct raw_reply raw;
    struct fault fault;
    struct result *results;

    if (!BEGIN(service, first, &fault) ||
        !client_call(service->client, &method_list_reservations, nullptr, &reply, &raw, &fault) ||
        !RESULTS_NEW(&results, reply.reservations, &raw, &fault))
        return report(&fault);
    *first = (gpumem_reservation *)results;
    return GPUMEM_OK;
}

void gpumem_reservation_free(gpumem_reservation *reservation)
{
    results_free(reservation);
}

const gpumem_reservation *gpumem_reservation_next(const gpumem_reservation *reservation)
{
    return result_next(reservation);
}

static const struct reservation_info *record(const gpumem_reservation *reservation)
{
    return result_record(reservation);
}

const char *gpumem_reservation_id(const gpumem_reservation *reservation)
{
    return record(reservation)->id;
}

const char *gpumem_reservation_name(const gpumem_reservation *reservation)
{
    return record(reservation)->name;
}

const char *gpumem_reservation_parent(const gpumem_reservation *reservation)
{
    return record(reservation)->parent;
}

uid_t gpumem_reservation_owner(const gpumem_reservation *reservation)
{
    return (uid_t)record(reservation)->uid;
}

bool gpumem_reservation_time_left(const gpumem_reservation *reservation, uint64_t *milliseconds)
{
    return tell(record(reservation)->expires_in_ms, milliseconds);
}

static struct grant_info grant_at(const gpumem_reservation *reservation, size_t index)
{
    const struct reservation_info *self = record(reservation);

    return index < self->grants.count ? self->grants.items[index] : (struct grant_info){};
}

const char *gpumem_reservation_device(const gpumem_reservation *reservation, size_t index)
{
    return grant_at(reservation, index).device;
}

uint64_t gpumem_reservation_size(const gpumem_reservation *reservation, size_t index)
{
    return grant_at(reservation, index).size;
}

bool gpumem_reservation_used(const gpumem_reservation *reservation, size_t index, uint64_t *size)
{
    return tell(grant_at(reservation, index).used, size);
}
