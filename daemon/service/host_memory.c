#include "daemon/service/host_memory.h"

#include "daemon/host/inventory.h"
#include "daemon/ledger/job.h"
#include "daemon/service/jobs.h"

/* False if some job's buffers may be missing from it. */
static bool book_fdinfo(struct service *service, struct books *books)
{
    const struct sample *sample = sampler_find(&service->meter.sampler, books->id);

    EACH_LINKED (account, books->accounts, next)
        account->measured = 0;
    if (!sample)
        return false;
    EACH (use, sample->processes) {
        const struct member *member = process_attachment(process_find(&service->ledger, use->pid));
        struct account *account = member ? account_find(member->job, books) : nullptr;

        if (account)
            account->measured += min_u64(use->used, books->device->size);
    }
    return sample->free.known && !same_text(sample->source, FDINFO_PARTIAL);
}

/* A process does not say which of the job's CPU devices a buffer is on. */
static void book_counters(struct service *service, struct job *job)
{
    uint64_t left = job_read_touched(service, job);

    /* What has gone to swap since it was counted needs its room again. */
    EACH_LINKED (member, job->members, next)
        if (left > 0 && member->standing.attached)
            left = sub_capped(
                left, host_memory_swapped(service->options.host_root, member->process->pid));
    EACH_LINKED (account, job->accounts, job_next)
        if (account->books->device && device_is_cpu(account->books->device)) {
            account->measured = min_u64(left, account->charged);
            left -= account->measured;
            account_update(account);
        }
}

/* Returns the charges that count as untouched only because nothing shows otherwise. */
static uint64_t read_touched(struct service *service, struct books *books)
{
    bool is_cpu = device_is_cpu(books->device);
    bool shows_all = !is_cpu && book_fdinfo(service, books);
    uint64_t doubtful = 0;

    books->measurement = (struct measurement){.taken_ms = service_now(service)};
    EACH_LINKED (account, books->accounts, next) {
        job_read_charges(account->job);
        if (is_cpu && account->charged > 0)
            book_counters(service, account->job);
        if (is_cpu || (!shows_all && account->measured == 0))
            doubtful += account->charged - account->measured;
        account_update(account);
    }
    return doubtful;
}

static bool has_host_device(const struct table *table)
{
    EACH (device, table->devices)
        if (device->source == SOURCE_HOST)
            return true;
    return false;
}

void host_memory_read(void *context)
{
    struct service *service = context;
    struct ledger *ledger = &service->ledger;
    uint64_t *before = &service->meter.host_before, doubtful = 0, touched = 0;

    if (!has_host_device(service->table))
        return;

    maybe_u64 earlier = host_memory_available(service->options.host_root);
    EACH (device, service->table->devices)
        if (device->source == SOURCE_HOST) {
            doubtful += read_touched(service, device->books);
            touched += device->books->pool.sums.measured;
        }
    /* A buffer that was touched or freed meanwhile must not count as both touched and available. */
    ledger->host_available = host_memory_available(service->options.host_root);
    ledger->host_available.value = min_u64(ledger->host_available.value, earlier.value);

    uint64_t now = ledger->host_available.value + touched;
    /* A fall that these buffers cannot explain is forgotten, or later ones would claim it. */
    ledger->maybe_touched = min_u64(doubtful, sub_capped(*before, now));
    *before = now + ledger->maybe_touched;
    ledger->n_changes++;
}
