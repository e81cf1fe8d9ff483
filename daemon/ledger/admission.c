#include "daemon/ledger/admission.h"

#include "daemon/ledger/reservation.h"
#include "proto/units.h"

typedef uint64_t room_measure(const struct room *room);

/* One device's part in a demand. */
struct offer {
    struct room room;
    uint64_t need;
    enum judgement judgement;
};

static uint64_t need_on(const struct demand *demand, const struct books *books)
{
    const struct grant *own = demand->growing ? grant_find(demand->growing, books) : nullptr;

    return own ? sub_capped(demand->size, own->size + own->account->excess.size) : demand->size;
}

static struct offer offer_of(const struct ledger *ledger, const struct demand *demand, size_t index,
                             room_measure *measure)
{
    struct books *books = demand->devices.items[index];
    struct offer offer = {room_of(ledger, books, demand->taker), need_on(demand, books),
                          JUDGED_FITS};
    struct room *room = &offer.room;

    /* Devices that share memory can each have room, although all together do not. */
    for (size_t i = 0; i < index && !demand->any_one && room->shared != UINT64_MAX; i++)
        if (books_share_memory(books, demand->devices.items[i]))
            room->shared = sub_capped(room->shared, need_on(demand, demand->devices.items[i]));
    if (demand->borrower) {
        room->slack -= demand->borrower->sums.slack;
        room->by_owner.slack -= demand->borrower->sums.slack;
        room->by_owner.claimed -= demand->borrower->sums.slack;
    }
    if (demand->size > min_u64(room->whole, value_or(room->cap, UINT64_MAX)))
        offer.judgement = JUDGED_NEVER;
    else if (!room->taken.known || offer.need > measure(room))
        offer.judgement = JUDGED_NOT_NOW;
    return offer;
}

static bool is_better(const struct offer *a, const struct offer *b)
{
    if (a->judgement != b->judgement)
        return a->judgement < b->judgement;
    return a->judgement == JUDGED_NEVER ? a->room.whole > b->room.whole
                                        : room_free(&a->room) > room_free(&b->room);
}

/* Of several devices that will do, the best decides; of several that are needed, the worst. */
static struct offer decisive_offer(const struct ledger *ledger, const struct demand *demand,
                                   room_measure *measure)
{
    struct offer decisive = offer_of(ledger, demand, 0, measure);

    for (size_t i = 1; i < demand->devices.count; i++) {
        struct offer offer = offer_of(ledger, demand, i, measure);

        if (demand->any_one ? is_better(&offer, &decisive) : offer.judgement > decisive.judgement)
            decisive = offer;
    }
    return decisive;
}

static void explain_shortage(const struct room *room, const struct demand *demand,
                             struct fault *fault)
{
    const struct books *books = room->books;
    struct short_text asked = format_size(demand->size);
    bool nested = demand->taker.parent;

    if (!books->device)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s is gone", books->id);
    else if (!room->pool)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "the enclosing reservation has nothing on %s",
             books->id);
    else if (demand->size > room->whole)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s can never fit: the %s on %s is %s", asked.text,
             nested ? "enclosing reservation" : "heap", books->id, format_size(room->whole).text);
    else if (books->verifying)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s is being verified", books->id);
    else if (!room->taken.known)
        fail(fault, FAULT_NOT_ENOUGH_MEMORY,
             "what is free on %s is unknown, since its source (%s) does not answer", books->id,
             source_name(books->device->source));
    else
        fail(fault, FAULT_NOT_ENOUGH_MEMORY, "%s does not fit: %s is available%s on %s%s",
             asked.text, format_size(room_free(room)).text,
             nested ? " in the enclosing reservation" : "", books->id,
             room->set_aside + room->set_aside_elsewhere ? " after earlier waiters" : "");
    fault->requested = demand->size;
    fault->available = room->taken.known ? known(room_free(room)) : UNKNOWN;
}

static void explain_refusal(const struct offer *offer, const struct demand *demand,
                            struct fault *fault)
{
    const struct room *room = &offer->room;
    bool capped =
        room->cap.known && (offer->need > room_under_cap(room) || demand->size > room->cap.value);

    if (capped && demand->size <= room->whole)
        fail_limit(fault, "heap_size", "%s is over the user's cap of %s on %s, of which %s is left",
                   format_size(demand->size).text, format_size(room->cap.value).text,
                   room->books->id, format_size(room_under_cap(room)).text);
    else
        explain_shortage(room, demand, fault);
}

enum judgement admission_judge(const struct ledger *ledger, const struct demand *demand,
                               struct fault *fault)
{
    struct offer offer = decisive_offer(ledger, demand, room_left);

    if (fault)
        explain_refusal(&offer, demand, fault);
    return offer.judgement;
}

bool admission_is_sure(const struct ledger *ledger, const struct demand *demand)
{
    return !demand->take_all &&
           decisive_offer(ledger, demand, room_at_hand).judgement == JUDGED_FITS;
}

static bool draws_on(const struct demand *demand, const struct books *books)
{
    EACH (each, demand->devices)
        if (books_share_memory(*each, books))
            return true;
    return false;
}

void admission_read_charges(const struct ledger *ledger, const struct demand *demand)
{
    bool in_host = false;

    EACH (books, demand->devices)
        in_host |= (*books)->device && (*books)->device->source == SOURCE_HOST;
    if (demand->taker.parent)
        job_read_charges(demand->taker.parent);
    else if (in_host)
        ledger->io->read_host(ledger->context);
    EACH (device, ledger->table->devices)
        if (device->books->unsettled && draws_on(demand, device->books))
            books_read_charges(device->books);
}

void books_take_back_slack(struct books *books)
{
    struct account *account, *next;

    DL_FOREACH_SAFE2 (books->unsettled, account, next, unsettled_next) {
        account->borrowed = 0;
        account_update(account);
    }
}

static void withhold_from_parent(const struct demand *demand, bool withheld)
{
    EACH (books, demand->devices) {
        struct account *parent = account_find(demand->taker.parent, *books);

        parent->withheld = !withheld          ? 0
                           : demand->take_all ? WIRE_INT_MAX
                                              : need_on(demand, *books);
        account_update(parent);
    }
}

static void take_back_slack(struct ledger *ledger, const struct demand *demand)
{
    if (demand->taker.parent) {
        withhold_from_parent(demand, true);
        accounts_publish(ledger);
        withhold_from_parent(demand, false);
        return;
    }
    EACH (device, ledger->table->devices)
        if (draws_on(demand, device->books))
            books_take_back_slack(device->books);
    accounts_publish(ledger);
}

bool admission_secure(struct ledger *ledger, struct demand *demand)
{
    struct offer offer = decisive_offer(ledger, demand, room_left);
    struct demand placed = *demand;

    if (offer.judgement != JUDGED_FITS)
        return false;
    EACH (books, demand->devices)
        if (demand->any_one && *books == offer.room.books)
            placed.devices = (books_list){books, 1};
    if (!admission_is_sure(ledger, &placed))
        take_back_slack(ledger, &placed);
    if (decisive_offer(ledger, &placed, room_at_hand).judgement != JUDGED_FITS)
        return false;
    *demand = placed;
    return true;
}

static bool waits_only_for_later(const struct ledger *ledger, const struct offer *offer,
                                 const struct demand *demand)
{
    return offer->judgement != JUDGED_NEVER && offer->need <= room_under_cap(&offer->room) &&
           offer->need <= room_without_later(ledger, &offer->room, demand->taker.arrival);
}

static void set_aside(const struct ledger *ledger, const struct demand *demand,
                      const struct offer *offer)
{
    struct pool *pool = offer->room.pool;

    if (pool->pass != ledger->queue.pass) {
        pool->pass = ledger->queue.pass;
        pool->first_waiter = demand->taker.arrival;
        pool->set_aside = 0;
    }
    pool->set_aside = add_capped(pool->set_aside, offer->need);
}

/* Only on the emptiest: it can then only get emptier, while the others stay open to everyone. */
static void set_aside_on_one(const struct ledger *ledger, const struct demand *demand)
{
    struct offer best = {};

    for (size_t i = 0; i < demand->devices.count; i++) {
        struct offer offer = offer_of(ledger, demand, i, room_left);

        if (waits_only_for_later(ledger, &offer, demand) &&
            (!best.room.pool || is_better(&offer, &best)))
            best = offer;
    }
    if (best.room.pool)
        set_aside(ledger, demand, &best);
}

static void set_aside_on_all(const struct ledger *ledger, const struct demand *demand)
{
    for (size_t i = 0; i < demand->devices.count; i++) {
        struct offer offer = offer_of(ledger, demand, i, room_left);

        if (!waits_only_for_later(ledger, &offer, demand))
            return;
    }
    for (size_t i = 0; i < demand->devices.count; i++) {
        struct offer offer = offer_of(ledger, demand, i, room_left);

        set_aside(ledger, demand, &offer);
    }
}

void admission_set_aside(const struct ledger *ledger, const struct demand *demand)
{
    if (demand->any_one)
        set_aside_on_one(ledger, demand);
    else
        set_aside_on_all(ledger, demand);
}
