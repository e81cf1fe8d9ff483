#include "client/lib/api/results.h"
#include "client/lib/watcher.h"

static gpumem_status hand_out(const struct capacity_reply *reply, struct raw_reply *raw,
                              gpumem_capacity **first)
{
    struct result *results;
    struct fault fault;

    if (!RESULTS_NEW(&results, reply->capacity, raw, &fault))
        return report(&fault);
    *first = (gpumem_capacity *)results;
    return GPUMEM_OK;
}

gpumem_status gpumem_get_capacity(gpumem *service, const char *device, gpumem_capacity **first)
{
    struct device_request request = {device};
    struct capacity_reply reply;
    struct raw_reply raw;
    struct fault fault;

    if (!BEGIN(service, first, &fault) || !require_printable(device, "the device's name", &fault) ||
        !client_call(service->client, &method_get_capacity, &request, &reply, &raw, &fault))
        return report(&fault);
    return hand_out(&reply, &raw, first);
}

void gpumem_capacity_free(gpumem_capacity *capacity)
{
    results_free(capacity);
}

const gpumem_capacity *gpumem_capacity_next(const gpumem_capacity *capacity)
{
    return result_next(capacity);
}

static const struct capacity *record(const gpumem_capacity *capacity)
{
    return result_record(capacity);
}

const char *gpumem_capacity_device(const gpumem_capacity *capacity)
{
    return record(capacity)->device;
}

uint64_t gpumem_capacity_heap_size(const gpumem_capacity *capacity)
{
    return record(capacity)->heap_size;
}

uint64_t gpumem_capacity_reserved(const gpumem_capacity *capacity)
{
    return record(capacity)->reserved;
}

bool gpumem_capacity_other_use(const gpumem_capacity *capacity, uint64_t *size)
{
    return tell(record(capacity)->other_use, size);
}

bool gpumem_capacity_available(const gpumem_capacity *capacity, uint64_t *size)
{
    return tell(record(capacity)->available, size);
}

const char *gpumem_capacity_source(const gpumem_capacity *capacity)
{
    return record(capacity)->source;
}

bool gpumem_capacity_age(const gpumem_capacity *capacity, uint64_t *milliseconds)
{
    return tell(record(capacity)->age_ms, milliseconds);
}

gpumem_status gpumem_watch_new(gpumem *service, const char *device, gpumem_watch **watch)
{
    struct fault fault;

    if (!BEGIN(service, watch, &fault) || !require_printable(device, "the device's name", &fault))
        return report(&fault);
    *watch = (gpumem_watch *)watcher_new(service->client, device, &fault);
    return *watch ? GPUMEM_OK : report(&fault);
}

void gpumem_watch_free(gpumem_watch *watch)
{
    watcher_free((struct watcher *)watch);
}

int gpumem_watch_fd(const gpumem_watch *watch)
{
    return watcher_fd((const struct watcher *)watch);
}

gpumem_status gpumem_watch_read(gpumem_watch *watch, gpumem_capacity **first)
{
    struct capacity_reply reply;
    struct raw_reply raw;
    struct fault fault;

    if (!BEGIN(watch, first, &fault))
        return report(&fault);

    enum watcher_event event = watcher_read((struct watcher *)watch, &reply, &raw, &fault);
    if (event == WATCHER_CHANGE)
        return hand_out(&reply, &raw, first);
    return event == WATCHER_FAULT ? report(&fault) : GPUMEM_OK;
}
