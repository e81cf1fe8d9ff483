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
        struct account *account = member ? account_find(member->job, books) : NULL;

        if (account)
            account->measured += min_u64(use->used, books->device->size);
    }
    return sample->free.known && !same_text(sample->source, FDINFO_PARTIAL);
}

/*
 * Of the buffers in a process's private memory, no more can be untouched than of that memory as a
 * whole. `mapped` is read before and `unmapped` after, so a buffer counts only if it stayed.
 */
static uint64_t touched_in_row(const struct job *job, size_t row,
                               const struct counters_owner *owner)
{
    uint64_t pid = counters_signer(owner->signature);
    const struct member *member = process_attachment(process_find(job->ledger, pid));

    if (!member || member->job != job || member_signature(member) != owner->signature)
        return 0;

    struct private_memory memory = process_private_memory(pid);
    uint64_t buffers =
        sub_capped(owner->mapped, counters_read_unmapped(job->files->counters_fd, row));

    return min_u64(memory.resident, sub_capped(buffers, sub_capped(memory.size, memory.resident)));
}

/* A process's memory does not show which of the job's CPU devices a buffer is on. */
static void book_private_memory(struct service *service, struct job *job)
{
    struct counters_owner owners[COUNTERS_ROWS];
    size_t rows = job_read_owners(service, job, owners);
    uint64_t left = 0;

    for (size_t row = 0; row < rows; row++)
        left += touched_in_row(job, row, &owners[row]);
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
            book_private_memory(service, account->job);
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
