#include "daemon/service/jobs.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/host/files.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/job.h"
#include "daemon/ledger/snapshot.h"

/* What one user's jobs get in each period, beyond what an honest reading takes. */
#define PATIENCE (CLOCKS_PER_SEC / 200)
#define PATIENCE_PERIOD_MS 100
#define HONEST_READING (CLOCKS_PER_SEC / 20000)

int job_slot(const struct job *job, const struct books *books)
{
    for (size_t slot = 0; slot < job->files->n_slots; slot++)
        if (books_current(job->files->books[slot]) == books)
            return (int)slot;
    return -1;
}

static void add_slot(struct job *job, struct books *books)
{
    struct job_files *files = job->files;

    if (files->n_slots == JOB_SLOTS || job_slot(job, books_current(books)) >= 0)
        return;
    snprintf(files->written.slots[files->n_slots].device, DEVICE_ID_SIZE, "%s", books->id);
    files->books[files->n_slots++] = books;
}

/* Of two slots whose devices have turned out to be one, only the first gets memory. */
static void fill_slot(struct job *job, size_t slot)
{
    struct limit_slot *place = &job->files->written.slots[slot];
    const struct books *books = books_current(job->files->books[slot]);
    const struct account *account = account_find(job, books);

    place->limit = account && job_slot(job, books) == (int)slot ? account->limit : 0;
    place->bound = account ? account->bound : LIMIT_POOL;
    if (books->device)
        place->alloc_share = (uint32_t)policy_for(books->device, &job->owner).alloc_share;
}

static void publish_all(const struct service *service, struct job *job)
{
    EACH_LINKED (account, job->accounts, job_next)
        add_slot(job, account->known_as);
    if (job_is_pooled(job))
        EACH (device, service->table->devices)
            add_slot(job, device->books);
    for (size_t slot = 0; slot < job->files->n_slots; slot++)
        fill_slot(job, slot);
    job->files->written.ended = job_has_ended(job);
    job_files_outdate(job->files);
}

void job_publish(void *service, struct job *job, const struct account *only)
{
    struct job_files *files = job->files;

    if (!only || job_slot(job, only->books) < 0 ||
        (job->has_old_process && only->bound == LIMIT_POOL)) {
        publish_all(service, job);
        return;
    }
    for (size_t slot = 0; slot < files->n_slots; slot++)
        if (books_current(files->books[slot]) == only->books) {
            fill_slot(job, slot);
            job_files_publish_slot(files, slot);
        }
}

static struct patience *patience_with(struct service *service, const struct job *job)
{
    struct patience *patience = quota_patience(&service->quota, job->owner.uid);

    if (service_now(service) >= patience->until_ms)
        *patience = (struct patience){service_now(service) + PATIENCE_PERIOD_MS, PATIENCE};
    return patience;
}

static void spend(struct patience *patience, clock_t began)
{
    patience->left -= (int64_t)sub_capped((uint64_t)(clock() - began), HONEST_READING);
}

static bool read_patiently(struct service *service, const struct job *job, uint64_t signature,
                           uint64_t charged[JOB_SLOTS])
{
    struct patience *patience = patience_with(service, job);
    clock_t began = clock();
    bool found = job_files_read_counters(job->files, patience->left, signature, charged);

    spend(patience, began);
    return found;
}

uint64_t job_read_touched(struct service *service, const struct job *job)
{
    struct patience *patience = patience_with(service, job);
    clock_t began = clock();
    uint64_t touched = counters_read_touched(job->files->counters_fd, patience->left);

    spend(patience, began);
    return touched;
}

static uint64_t sum_of_slots(const struct account *account, const uint64_t charged[JOB_SLOTS])
{
    const struct job_files *files = account->job->files;
    uint64_t sum = 0;

    for (size_t slot = 0; slot < files->n_slots; slot++)
        if (books_current(files->books[slot]) == account->books)
            sum += charged[slot];
    return min_u64(sum, account->most);
}

uint64_t member_signature(const struct member *member)
{
    return counters_signature(member->process->pid, member->standing.n_attachments);
}

bool job_has_posted(void *service, const struct member *member)
{
    uint64_t charged[JOB_SLOTS];

    return read_patiently(service, member->job, member_signature(member), charged);
}

uint64_t job_read_row(void *service, const struct account *account, uint64_t pid)
{
    uint64_t charged[JOB_SLOTS];

    read_patiently(service, account->job, counters_signature(pid, 0), charged);
    return sum_of_slots(account, charged);
}

void job_read_counters(void *service, struct job *job)
{
    uint64_t charged[JOB_SLOTS];

    read_patiently(service, job, 0, charged);
    EACH_LINKED (account, job->accounts, job_next) {
        account->charged = sum_of_slots(account, charged);
        /* Where no sampler looks, nothing but what is charged is taken for the job's. */
        if (!account->books->device || !device_is_sampled(account->books->device))
            account->measured = min_u64(account->measured, account->charged);
    }
}

static bool open_files(struct service *service, struct job *job, struct fault *fault)
{
    struct job_files *files = xcalloc(1, sizeof(*files));

    if (!job_files_open(files, service->job_folders, job->id, fault)) {
        free(files);
        return false;
    }
    for (size_t slot = 0; slot < files->n_slots; slot++)
        files->books[slot] = books_open(&service->ledger, files->written.slots[slot].device);
    job->files = files;
    quota_charge(&service->quota, job->owner.uid, RESOURCE_JOBS, 1);
    return true;
}

bool job_open_files(struct service *service, struct job *job, struct fault *fault)
{
    if (job->files)
        return true;
    job_changed(job, true);
    return quota_allows(&service->quota, job->owner.uid, RESOURCE_JOBS, 1, fault) &&
           open_files(service, job, fault);
}

void job_close_files(void *context, struct job *job)
{
    struct service *service = context;

    job_files_end(job->files, job->id);
    quota_refund(&service->quota, job->owner.uid, RESOURCE_JOBS, 1);
    free(job->files);
    job->files = nullptr;
}

/* Its processes have gone on within these limits. Version 0.1.0 stored no bound on charges. */
static void adopt_limits(struct service *service, struct job *job)
{
    struct job_files *files = job->files;
    uint64_t charged[JOB_SLOTS];

    read_patiently(service, job, 0, charged);
    for (size_t slot = 0; slot < files->n_slots; slot++) {
        uint64_t limit = min_u64(files->written.slots[slot].limit, WIRE_INT_MAX);
        uint64_t most = max_u64(limit, job->migrated ? charged[slot] : 0);

        if (most > 0) {
            struct account *account = account_open(job, files->books[slot]);

            account->limit = limit;
            account->borrowed = account->reserved ? 0 : limit;
            account_believe(account, most);
        }
    }
    job->has_old_process = job->migrated;
    job_read_charges(job);
}

/* A reboot empties the usual folder, but not the spare one. */
static void remove_leftovers(const struct service *service, const char *spare)
{
    struct arena arena = {};
    string_list names = file_names(spare, "*.*", &arena);

    EACH (name, names)
        if (!job_find(&service->ledger, arena_printf(&arena, "%.*s", ID_SIZE - 1, *name)))
            unlinkat(service->job_folders.spare, *name, 0);
    arena_free(&arena);
}

bool jobs_reopen(struct service *service, struct fault *fault)
{
    struct path spare = path_of("%s/spare-jobs", service->options.state_dir);

    service->job_folders = (struct job_folders){
        directory_open(path_of("%s/jobs", service->options.runtime_dir).text, 0700, fault),
        directory_open(spare.text, 0700, fault)};
    if (service->job_folders.usual < 0 || service->job_folders.spare < 0)
        return false;
    remove_leftovers(service, spare.text);
    EACH_LINKED (job, service->ledger.jobs, hh.next) {
        if (!memchr(job->enforced, true, sizeof(job->enforced)))
            continue;
        if (!open_files(service, job, fault))
            return false;
        if (!job->files->are_new) {
            adopt_limits(service, job);
            continue;
        }
        job_lose_counters(job, false);
        job_store(job, &(struct fault){});
    }
    return true;
}
