#include "daemon/service/host_memory.h"

#include "daemon/host/inventory.h"
#include "daemon/ledger/job.h"
#include "daemon/service/state.h"

/* False if some job's buffers may be missing from it. */
static bool book_fdinfo(struct service *service, struct books *books)
{
    const struct sample *sample = sampler_find(&service->meter.sampler, books->id);

    if (!sample)
        return false;
    EACH (use, sample->processes) {
        const struct member *member = process_attachment(process_find(&service->ledger, use->pid));
        struct account *account = member ? account_find(member->job, books) : NULL;

        if (account)
            account->measured += min_u64(use->used, books->device->size);
    }
    return sample->free.known && !same_text(sample->source, FDINFO_PARTIAL);
}

/* Untouched buffers are at most what their processes have mapped and not touched. */
static uint64_t touched_by_statm(const struct account *account)
{
    uint64_t untouched = 0, resident = 0;

    EACH_LINKED (member, account->job->members, next) {
        if (!member->standing.attached)
            continue;

        struct private_memory memory = process_private_memory(member->process->pid);
        if (memory.mapped == 0)
            return 0;
        untouched += sub_capped(memory.mapped, memory.resident);
        resident += memory.resident;
    }
    return min_u64(resident, sub_capped(account->charged, untouched));
}

/* Returns the charges of which nothing shows whether they are touched. */
static uint64_t read_touched(struct service *service, struct books *books)
{
    uint64_t unknown = 0;

    books->measurement = (struct measurement){.taken_ms = service_now(service)};
    EACH_LINKED (account, books->accounts, next)
        account->measured = 0;

    bool shows_all = book_fdinfo(service, books);
    EACH_LINKED (account, books->accounts, next) {
        job_read_charges(account->job);
        if (account->charged > 0 && books->device->in_statm && !account->job->has_old_process)
            account->measured = touched_by_statm(account);
        else if (!shows_all && account->measured == 0)
            unknown += account->charged;
        account_update(account);
    }
    return unknown;
}

void host_memory_read(void *context)
{
    struct service *service = context;
    struct ledger *ledger = &service->ledger;
    uint64_t *before = &service->meter.host_before, unknown = 0;
    bool some = false;

    EACH (device, service->table->devices) {
        if (device->source != SOURCE_HOST)
            continue;
        some = true;
        unknown += read_touched(service, device->books);
    }
    if (!some)
        return;
    ledger->host_available = host_memory_available(service->options.host_root);

    uint64_t available = ledger->host_available.value;
    *before = unknown > 0 ? max_u64(*before, available) : available;
    ledger->maybe_touched = min_u64(unknown, *before - available);
    ledger->n_changes++;
}
