#include "daemon/ledger/queue.h"

#include <stdio.h>

#include "daemon/ledger/reservation.h"
#include "daemon/ledger/snapshot.h"

/* Programs free their memory without telling us. */
#define TICK_MS 100

/* Clients try every 50 ms. The first probe can keep them away for two seconds, or for longer. */
#define RETURN_MS 1000
#define PAUSE_MOST_MS 3000
/* One that comes after the pause still gets its place back. */
#define PLACES_KEPT_MS 60000

static uint64_t deadline_of(const struct request *request)
{
    return request->arrived_ms + request->asked->wait_ms.value;
}

static void erase(const struct ledger *ledger, uint64_t arrival, const char *id)
{
    struct fault ignored;

    ledger->io->erase(ledger->context, arrival, id, &ignored);
}

static void unlink_waiter(struct ledger *ledger, struct request *request)
{
    DL_DELETE(ledger->queue.waiters, request);
    request->prev = nullptr;
    quota_refund(ledger->quota, request->caller->uid, RESOURCE_WAITERS, 1);
    ledger->n_changes++;
}

void queue_withdraw(struct ledger *ledger, struct request *request)
{
    if (!request->prev)
        return;
    unlink_waiter(ledger, request);
    if (request->key)
        erase(ledger, request->demand.taker.arrival, request->id);
}

static void end(struct ledger *ledger, struct request *request,
                const struct reservation *reservation, const struct fault *fault)
{
    /* The new reservation's record has taken the place of the waiter's. */
    if (request->prev && reservation && same_text(reservation->id, request->id))
        unlink_waiter(ledger, request);
    queue_withdraw(ledger, request);
    ledger_settle(ledger);
    request->on_end(request, reservation, fault);
}

/* A driver that is still being probed may yet show a larger device, or one that is missing. */
static bool awaits_a_probe(const struct ledger *ledger, const struct demand *demand)
{
    bool lacks_one = false;

    EACH (books, demand->devices)
        lacks_one |= !(*books)->device;
    return !ledger->table->complete && (demand->any_one || lacks_one);
}

static bool refuse(const struct ledger *ledger, const struct demand *demand, struct fault *fault)
{
    if (admission_judge(ledger, demand, fault) == JUDGED_NEVER && awaits_a_probe(ledger, demand))
        fail_about(fault, FAULT_NOT_READY, nullptr);
    return false;
}

static bool needs_sample(const struct demand *demand)
{
    EACH (books, demand->devices)
        if (books_need_sample(*books))
            return true;
    return false;
}

/* False if it has ended: the reservation that it names exists, or it cannot be placed. */
static bool revise(struct ledger *ledger, struct request *request)
{
    const struct reservation *earlier = reservation_find_key(ledger, request->key);
    struct fault fault;

    if (!earlier && request_revise(ledger, request, &fault))
        return true;
    end(ledger, request, earlier && request_matches(request, earlier, &fault) ? earlier : nullptr,
        &fault);
    return false;
}

/* False if it has ended. */
static bool decide(struct ledger *ledger, struct request *request, bool sampled)
{
    struct demand *demand = &request->demand;
    enum judgement judgement = admission_judge(ledger, demand, nullptr);
    bool fresh = sampled || !needs_sample(demand);
    bool out_of_time = ledger->now_ms >= deadline_of(request);
    struct fault fault;

    if (judgement == JUDGED_FITS && fresh && admission_secure(ledger, demand)) {
        const struct reservation *reservation = request_book(ledger, request, &fault);

        ledger->n_granted += !!reservation;
        end(ledger, request, reservation, &fault);
        return false;
    }
    if ((judgement == JUDGED_NEVER && !awaits_a_probe(ledger, demand)) || (out_of_time && fresh)) {
        refuse(ledger, demand, &fault);
        end(ledger, request, nullptr, &fault);
        return false;
    }
    ledger->queue.needs_sample |= !fresh && (judgement == JUDGED_FITS || out_of_time);
    return true;
}

static void note_waiter(struct queue *queue, const struct request *request)
{
    queue->least_size = min_u64(queue->least_size, request->demand.size);
    queue->first_deadline_ms = min_u64(queue->first_deadline_ms, deadline_of(request));
    queue->has_nested |= request->parent_id[0];
}

/* Whether a waiter that arrived then, or later, could be granted or could hold others up. */
static bool may_matter(const struct ledger *ledger, uint64_t arrival)
{
    if (ledger->queue.has_nested)
        return true;
    EACH (device, ledger->table->devices) {
        struct room room = room_of(ledger, device->books, (struct taker){.arrival = arrival});

        if (room_free(&room) > 0 &&
            room_without_later(ledger, &room, arrival) >= ledger->queue.least_size)
            return true;
    }
    return false;
}

/* A thorough pass also finds those that are out of time, or can no longer be placed. */
static void make_pass(struct ledger *ledger, bool sampled, bool thorough)
{
    struct queue *queue = &ledger->queue;
    struct request *request, *next;

    queue->pass++;
    queue->needs_sample = false;
    if (thorough || !queue->waiters) {
        queue->least_size = queue->first_deadline_ms = UINT64_MAX;
        queue->has_nested = false;
    }
    DL_FOREACH_SAFE (queue->waiters, request, next) {
        if (!thorough && !may_matter(ledger, request->demand.taker.arrival))
            break;
        if (revise(ledger, request) && decide(ledger, request, sampled)) {
            note_waiter(queue, request);
            admission_set_aside(ledger, &request->demand);
        }
    }
    ledger_settle(ledger);
    queue->changes_seen = ledger->n_changes;
}

static void remove_place(struct ledger *ledger, struct kept_place *place)
{
    HASH_DEL(ledger->queue.places, place);
    free(place->key);
    free(place);
    ledger->n_changes++;
}

static void drop_old_places(struct ledger *ledger)
{
    struct queue *queue = &ledger->queue;

    if (!ledger->table->complete)
        queue->probing_at_ms = ledger->now_ms;
    while (queue->places && ledger->now_ms >= queue->probing_at_ms + PLACES_KEPT_MS) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the last one left the table first */
        erase(ledger, queue->places->arrival, queue->places->id);
        remove_place(ledger, queue->places);
    }
}

void queue_run(struct ledger *ledger, enum occasion occasion)
{
    struct queue *queue = &ledger->queue;
    bool thorough = occasion == ON_TICK || ledger->now_ms >= queue->first_deadline_ms ||
                    queue->table_seen != ledger->n_tables;

    if (occasion == ON_TICK)
        queue->ticked_ms = ledger->now_ms;
    drop_old_places(ledger);
    ledger_settle(ledger);
    if (queue_is_paused(ledger) ||
        (occasion == ON_CHANGE && queue->changes_seen == ledger->n_changes))
        return;
    queue->table_seen = ledger->n_tables;
    make_pass(ledger, occasion == ON_SAMPLE, thorough);
}

/* What jobs have freed unseen goes to the waiters first. */
static void let_waiters_go_first(struct ledger *ledger, const struct demand *demand)
{
    if (admission_is_sure(ledger, demand))
        return;
    admission_read_charges(ledger, demand);
    queue_run(ledger, ON_CHANGE);
}

bool queue_admit(struct ledger *ledger, struct demand *demand, struct fault *fault)
{
    let_waiters_go_first(ledger, demand);
    return admission_secure(ledger, demand) || refuse(ledger, demand, fault);
}

/* Its record only keeps its place, so a waiter does without if that cannot be written. */
static void store_place(const struct ledger *ledger, const struct request *request)
{
    struct snapshot snapshot = {.id = request->id,
                                .serial = request->demand.taker.arrival,
                                .name = request->asked->name,
                                .token = request->asked->token,
                                .uid = request->owner->uid,
                                .waiting = true};
    struct fault ignored;

    if (request->key)
        ledger->io->put(ledger->context, &snapshot, &ignored);
}

static void add_waiter(struct ledger *ledger, struct request *request)
{
    struct queue *queue = &ledger->queue;

    if (!queue->waiters)
        queue->ticked_ms = ledger->now_ms;
    LIST_INSERT_BY(queue->waiters, request, demand.taker.arrival, prev, next);
    quota_charge(ledger->quota, request->caller->uid, RESOURCE_WAITERS, 1);
    note_waiter(queue, request);
    store_place(ledger, request);
}

/* Returns whether it had one. */
static bool take_old_place(struct ledger *ledger, struct request *request)
{
    struct kept_place *place = nullptr;

    if (request->key && request->asked->wait_ms.value > 0)
        HASH_FIND_STR(ledger->queue.places, request->key, place);
    if (!place)
        return false;
    memcpy(request->id, place->id, ID_SIZE);
    request->demand.taker.arrival = place->arrival;
    remove_place(ledger, place);
    return true;
}

static void arrive(struct ledger *ledger, struct request *request)
{
    bool returns = take_old_place(ledger, request);

    if (!returns) {
        ledger_make_id(ledger, ++ledger->n_reservation_ids, request->id);
        request->demand.taker.arrival = ++ledger->last_serial;
    }
    if (returns || queue_is_paused(ledger)) {
        add_waiter(ledger, request);
        return;
    }
    let_waiters_go_first(ledger, &request->demand);
    /* One of those may have had the same name. */
    if (!revise(ledger, request) || !decide(ledger, request, true))
        return;
    add_waiter(ledger, request);
    admission_set_aside(ledger, &request->demand);
}

void queue_submit(struct ledger *ledger, struct request *request)
{
    const struct reserve_request *asked = request->asked;
    char *key = reservation_key(request->owner->uid, asked->name, asked->token);
    struct fault fault;

    request->key = arena_strdup(request->arena, key);
    free(key);
    request->arrived_ms = ledger->now_ms;
    request->demand = (struct demand){
        .taker.owner = request->owner, .size = asked->size, .take_all = asked->take_all};
    if (!reservation_find_key(ledger, request->key) &&
        (!request_find_parent(ledger, request, &fault) ||
         (asked->wait_ms.value > 0 &&
          !quota_allows(ledger->quota, request->caller->uid, RESOURCE_WAITERS, 1, &fault))))
        end(ledger, request, nullptr, &fault);
    else if (revise(ledger, request))
        arrive(ledger, request);
}

maybe_u64 queue_next_tick(const struct ledger *ledger)
{
    const struct queue *queue = &ledger->queue;
    /* One that is out of time already is only waiting for its sample. */
    uint64_t deadline =
        queue->first_deadline_ms > queue->ticked_ms ? queue->first_deadline_ms : UINT64_MAX;

    return queue->waiters || queue->places ? known(min_u64(queue->ticked_ms + TICK_MS, deadline))
                                           : UNKNOWN;
}

void queue_keep_place(struct ledger *ledger, const char *id, uint64_t arrival, char *key)
{
    struct kept_place *place = xcalloc(1, sizeof(*place));

    *place = (struct kept_place){.arrival = arrival, .key = key};
    snprintf(place->id, ID_SIZE, "%s", id);
    HASH_ADD_KEYPTR(hh, ledger->queue.places, key, strlen(key), place);
    ledger->queue.started_ms = ledger->queue.probing_at_ms = ledger->now_ms;
}

bool queue_is_paused(const struct ledger *ledger)
{
    const struct queue *queue = &ledger->queue;

    return queue->places && ledger->now_ms < min_u64(queue->probing_at_ms + RETURN_MS,
                                                     queue->started_ms + PAUSE_MOST_MS);
}
