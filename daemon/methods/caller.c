#include "daemon/methods/caller.h"

#include "daemon/ledger/membership.h"
#include "daemon/ledger/queue.h"
#include "daemon/service/meter.h"

const struct member *peer_member(const struct service *service, const struct peer *peer)
{
    const struct member *member = member_of_pid(&service->ledger, peer->pid);

    /* A connection can outlive its process, and the pid can pass to another user's job. */
    if (member && member->job->owner.uid != peer->user.uid && !peer_keeps_its_pid(peer))
        return nullptr;
    return member;
}

struct job *peer_join(struct service *service, const struct peer *peer, const char *id,
                      bool nested_will_do, struct fault *fault)
{
    struct ledger *ledger = &service->ledger;
    const struct job *now = id ? peer_job(service, peer) : nullptr;
    const struct job *named = id ? job_named(ledger, id) : nullptr;
    /* A descendant may have changed its user, and is inside all the same. */
    bool inside = job_is_within(now, named);

    if (id && !inside && !job_named_for(ledger, id, peer->user.uid, fault))
        return nullptr;

    struct process *process = processes_watch_peer(&service->processes, peer, fault);
    if (!process)
        return nullptr;

    struct job *job = !id || (nested_will_do && inside && now != named)
                          ? membership_stay(ledger, process, &peer->user, fault)
                          : membership_join(ledger, process, id, fault);
    process_remove_if_idle(ledger, peer->pid);
    ledger_settle(ledger);
    return job;
}

static bool has_variables(string_map own, string_map wanted)
{
    size_t found = 0;

    EACH (variable, wanted)
        EACH (each, own)
            found +=
                same_text(each->name, variable->name) && same_text(each->value, variable->value);
    return found == wanted.count;
}

bool caller_setup(const struct service *service, struct call *call,
                  const struct limits_request *request, struct caller_setup *setup,
                  struct fault *fault)
{
    uint64_t bits = value_or(request->pointer_bits, 64);
    device_list visible = devices_named(service->table, request->visible, &call->arena);

    setup->environment = environment_for(visible, &call->peer->user, &call->arena);
    setup->program = (struct program){
        .untouched = request->variables.items
                         ? !has_variables(request->variables, setup->environment.variables)
                         : request->untouched,
        .narrow_environment = setup->environment.narrow,
        .small_program = bits == 32,
    };
    return bits == 32 || bits == 64 || fail_about(fault, FAULT_INVALID_PARAMETER, "pointer_bits");
}

bool call_awaits_admission(struct service *service, struct call *call, const struct device *device)
{
    if (!queue_is_paused(&service->ledger))
        return meter_awaits_fresh(service, call, device);
    call_park(call, &service->awaiting_queue);
    return true;
}
