#include "daemon/service/watchers.h"

#include "daemon/ledger/capacity.h"
#include "daemon/ledger/reservation.h"
#include "daemon/service/meter.h"

/* Changes that come faster than this are sent as one. */
#define GATHER_MS 5
#define TICK_MS 100

/* What a watcher was last told, without the ages. */
struct told {
    struct arena arena;
    struct capacity_reply reply;
};

struct watcher_state {
    const char *scope; /* the id of the reservation that it is inside, or nullptr */
    struct told told;
};

struct capacity_reply capacity_report(const struct service *service, const struct device *device,
                                      const struct user *user, const struct reservation *scope,
                                      struct arena *arena)
{
    struct capacity_reply reply = {};

    EACH (each, service->table->devices)
        if (!device || each == device)
            *ARENA_APPEND(arena, reply.capacity) = capacity_of(&service->ledger, each, user, scope);
    return reply;
}

static bool same_figure(maybe_u64 a, maybe_u64 b)
{
    return a.known == b.known && a.value == b.value;
}

static bool same_report(const struct capacity_reply *a, const struct capacity_reply *b)
{
    if (a->capacity.count != b->capacity.count)
        return false;
    for (size_t i = 0; i < a->capacity.count; i++) {
        const struct capacity *x = &a->capacity.items[i];
        const struct capacity *y = &b->capacity.items[i];

        if (!same_text(x->device, y->device) || x->heap_size != y->heap_size ||
            x->reserved != y->reserved || !same_figure(x->other_use, y->other_use) ||
            !same_figure(x->available, y->available) ||
            !same_figure(x->machine_available, y->machine_available) ||
            !same_text(x->source, y->source))
            return false;
    }
    return true;
}

/* A client that is behind misses states, but is told the latest at a later tick. */
static void tell(struct service *service, struct call *call, bool first)
{
    const struct device_request *request = call->request;
    const struct device *device =
        request->device ? table_find(service->table, request->device) : nullptr;
    struct watcher_state *state = call->state;
    struct told *told = &state->told;
    const struct reservation *scope =
        state->scope ? reservation_find(&service->ledger, state->scope) : nullptr;
    struct told now = {};

    /* A card that is gone gives an empty list, and the stream goes on until it returns. */
    if (device || !request->device)
        now.reply = capacity_report(service, device, &call->peer->user, scope, &now.arena);
    if ((first || !same_report(&now.reply, &told->reply)) && call_reply_more(call, &now.reply)) {
        EACH (capacity, now.reply.capacity)
            capacity->device = arena_strdup(&now.arena, capacity->device);
        arena_free(&told->arena);
        *told = now;
    } else {
        arena_free(&now.arena);
    }
}

static void tell_again(struct call *call)
{
    tell(call->context, call, false);
}

static void on_push(uv_timer_t *timer)
{
    struct service *service = timer->data;

    meter_read_charges(service);
    service->watchers.changes_seen = service->ledger.n_changes;
    for (struct call *call = service->watchers.calls; call; call = call->next)
        call_wake(call);
}

static void watchers_wake(struct service *service)
{
    if (service->watchers.calls && !uv_is_active((uv_handle_t *)&service->watchers.push))
        uv_timer_start(&service->watchers.push, on_push, GATHER_MS, 0);
}

void watchers_follow(struct service *service)
{
    if (service->watchers.changes_seen != service->ledger.n_changes)
        watchers_wake(service);
}

static void on_tick(uv_timer_t *timer)
{
    struct service *service = timer->data;

    /* The end of a round of sampling wakes the watchers too. */
    if (meter_is_recent(service, nullptr))
        watchers_wake(service);
    else
        sampler_want(&service->meter.sampler);
}

static void on_leave(struct call *call)
{
    struct service *service = call->context;
    struct watcher_state *state = call->state;

    arena_free(&state->told.arena);
    quota_refund(&service->quota, call->peer->user.uid, RESOURCE_WATCHERS, 1);
    if (!service->watchers.calls) {
        uv_timer_stop(&service->watchers.tick);
        uv_timer_stop(&service->watchers.push);
    }
}

void watchers_add(struct service *service, struct call *call, const struct reservation *scope)
{
    uint64_t uid = call->peer->user.uid;
    struct fault fault;

    if (!quota_allows(&service->quota, uid, RESOURCE_WATCHERS, 1, &fault)) {
        call_fail(call, &fault);
        return;
    }
    if (!service->watchers.calls)
        uv_timer_start(&service->watchers.tick, on_tick, TICK_MS, TICK_MS);
    quota_charge(&service->quota, uid, RESOURCE_WATCHERS, 1);

    struct watcher_state *state = arena_calloc(&call->arena, 1, sizeof(*state));
    state->scope = scope ? arena_strdup(&call->arena, scope->id) : nullptr;
    call->state = state;
    call->resume = tell_again;
    call->on_end = on_leave;
    call_park(call, &service->watchers.calls);
    tell(service, call, true);
}

void watchers_start(struct service *service)
{
    service_timer_init(service, &service->watchers.push);
    service_timer_init(service, &service->watchers.tick);
}
