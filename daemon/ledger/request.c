#include "daemon/ledger/request.h"

#include "daemon/ledger/membership.h"
#include "daemon/ledger/snapshot.h"
#include "proto/text.h"
#include "proto/units.h"

#define NAME_MOST 255

static bool is_label(const char *text)
{
    return !text || (text[0] && strlen(text) <= NAME_MOST && text_is_printable(text));
}

static const char *wrong_parameter(const struct reserve_request *asked)
{
    if (asked->size == 0)
        return "size";
    if (!is_label(asked->name))
        return "name";
    if (!is_label(asked->token))
        return "token";
    if (value_or(asked->ttl_ms, 1) == 0)
        return "ttl_ms";
    return asked->uid.value >= UINT32_MAX ? "uid" : nullptr;
}

bool request_is_valid(const struct ledger *ledger, const struct request *request,
                      struct fault *fault)
{
    const struct reserve_request *asked = request->asked;
    const char *wrong = wrong_parameter(asked);
    uint64_t most_ms = ledger->config->max_ttl_ms;

    if (wrong)
        return fail_about(fault, FAULT_INVALID_PARAMETER, wrong);
    if (quota_is_admin(ledger->quota, request->caller->uid))
        return true;
    if (asked->uid.known && asked->uid.value != request->caller->uid)
        return fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
    return !asked->name || asked->ttl_ms.value <= most_ms ||
           fail_limit(fault, "max_ttl", "a user's reservation may last %s at most",
                      format_duration(most_ms).text);
}

bool request_find_parent(struct ledger *ledger, struct request *request, struct fault *fault)
{
    const char *named = request->asked->parent;
    struct reservation *scope = member_scope(request->member);
    struct reservation *parent = request->owner->uid == request->caller->uid ? scope : nullptr;

    if (named && !(parent && same_text(parent->id, named))) {
        if (!job_named_for(ledger, named, request->caller->uid, fault))
            return false;
        /* A job that reserved nothing has nothing to give. */
        if (reservation_find(ledger, named))
            parent = reservation_find(ledger, named);
    }
    request->stays_out = scope && !parent;
    if (!parent)
        return true;
    if (reservation_depth(parent) >= NESTING_MOST)
        return fail_limit(fault, "nesting", "reservations nest %d deep at most", NESTING_MOST);
    memcpy(request->parent_id, parent->id, ID_SIZE);
    return reservation_share(parent, fault);
}

bool request_revise(const struct ledger *ledger, struct request *request, struct fault *fault)
{
    if (request->parent_id[0]) {
        request->demand.taker.parent = job_named(ledger, request->parent_id);
        if (!request->demand.taker.parent)
            return fail_about(fault, FAULT_NO_SUCH_RESERVATION, nullptr);
    }
    if (request->placed_in_table == ledger->n_tables)
        return true;
    request->placed_in_table = ledger->n_tables;
    return placement_choose(ledger, request->asked, request->caller, &request->demand,
                            request->arena, fault);
}

static bool is_what_was_asked(const struct reserve_request *asked,
                              const struct reservation *reservation)
{
    size_t n_grants = 0;

    EACH_LINKED (grant, reservation->grants, reservation_next) {
        if (asked->take_all ? grant->size < asked->size : grant->size != asked->size)
            return false;
        n_grants++;
    }
    EACH (name, asked->devices) {
        const struct device *device = table_find(reservation->job->ledger->table, *name);

        if (device && !grant_find(reservation, device->books))
            return false;
    }
    return !asked->devices.items || n_grants == asked->devices.count;
}

bool request_matches(const struct request *request, const struct reservation *reservation,
                     struct fault *fault)
{
    const struct reserve_request *asked = request->asked;

    return is_what_was_asked(asked, reservation) ||
           fail(fault, FAULT_CONFLICT,
                "\"%s\" already names a reservation of %s on %s; resize it, release it, or choose "
                "another name",
                asked->name ? asked->name : asked->token,
                format_size(reservation->grants->size).text,
                reservation->grants->account->books->id);
}

static maybe_u64 expiry_of(const struct ledger *ledger, const struct request *request)
{
    const struct reserve_request *asked = request->asked;

    if (!asked->ttl_ms.known &&
        (!asked->name || quota_is_admin(ledger->quota, request->caller->uid)))
        return UNKNOWN;
    return known(ledger->now_ms + value_or(asked->ttl_ms, ledger->config->max_ttl_ms));
}

static struct reservation *book_into(struct job *job, const struct request *request,
                                     struct fault *fault)
{
    struct ledger *ledger = job->ledger;
    const struct demand *demand = &request->demand;
    const struct process *mover = request->stays_out ? nullptr : job->maker;
    struct reservation_terms terms = {
        .id = request->id,
        .serial = demand->taker.arrival,
        .name = request->asked->name,
        .token = request->asked->token,
        .expires_ms = expiry_of(ledger, request),
        .parent = reservation_find(ledger, request->parent_id),
    };
    struct reservation *reservation = reservation_add(job, &terms);

    EACH (books, demand->devices)
        reservation_grant(reservation, *books, demand->size);
    EACH_LINKED (grant, demand->take_all ? reservation->grants : nullptr, reservation_next) {
        struct room room = room_of(ledger, grant->account->books, demand->taker);

        grant_resize(grant, grant->size + room_at_hand(&room));
    }
    if ((mover && !process_may_move(mover, job, fault)) || !reservation_store(reservation, fault)) {
        reservation_remove(reservation);
        return nullptr;
    }
    if (mover)
        process_keep_room(mover, job);
    return reservation;
}

static struct job *job_for_maker(struct ledger *ledger, const struct request *request,
                                 struct process *maker, struct fault *fault)
{
    struct job *parent = request->demand.taker.parent;
    struct job *job = process_own_job(maker, request->owner->uid, parent);
    const struct member *attachment = process_attachment(maker);

    if (job || !member_is_allowed(ledger, nullptr, maker, fault))
        return job;
    job = job_add(ledger, nullptr, request->owner, parent);
    job->maker = maker;
    member_set(job, maker, (struct standing){.entered = request->stays_out ? 0 : job->serial});
    if (attachment)
        job_changed(attachment->job, true);
    return job;
}

/* The maker of a nested reservation joins the parent, which it thereby keeps alive. */
static struct reservation *book_for_maker(struct ledger *ledger, const struct request *request,
                                          struct process *maker, struct fault *fault)
{
    struct job *parent = request->demand.taker.parent;
    bool joins = parent && !member_find(parent, maker);
    struct fault ignored;

    if (parent && !membership_join(ledger, maker, request->parent_id, fault))
        return nullptr;

    struct job *job = job_for_maker(ledger, request, maker, fault);
    struct reservation *reservation = job ? book_into(job, request, fault) : nullptr;
    if (!reservation && joins) {
        member_remove(member_find(parent, maker));
        job_store(parent, &ignored);
    }
    return reservation;
}

struct reservation *request_book(struct ledger *ledger, struct request *request,
                                 struct fault *fault)
{
    if (!quota_allows(ledger->quota, request->owner->uid, RESOURCE_RESERVATIONS, 1, fault))
        return nullptr;
    if (request->asked->name) {
        struct job *job = job_add(ledger, nullptr, request->owner, request->demand.taker.parent);

        job->shared = true;
        return book_into(job, request, fault);
    }

    struct process *maker = request->find_maker(request, fault);
    if (!maker)
        return nullptr;

    uint64_t pid = maker->pid;
    struct reservation *reservation = book_for_maker(ledger, request, maker, fault);
    process_remove_if_idle(ledger, pid);
    return reservation;
}
