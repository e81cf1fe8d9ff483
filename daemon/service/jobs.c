#include "daemon/service/jobs.h"

#include "daemon/core/capacity.h"

static bool open_files(struct service *service, struct lease *lease, struct fault *fault)
{
    struct job *job = xcalloc(1, sizeof(*job));

    if (!job_files_open(&job->files, service->jobs_directory, lease->id, fault)) {
        free(job);
        return false;
    }
    job->lease = lease;
    lease->job = job;
    DL_APPEND(service->jobs, job);
    quota_charge(&service->quota, lease->owner.uid, RESOURCE_JOBS, 1);
    return true;
}

bool job_open(struct service *service, struct lease *lease, struct fault *fault)
{
    return lease->job ||
           (quota_allows(&service->quota, lease->owner.uid, RESOURCE_JOBS, 1, fault) &&
            open_files(service, lease, fault));
}

void job_end(struct service *service, struct lease *lease)
{
    struct job *job = lease->job;

    if (!job)
        return;
    job_files_end(&job->files, service->jobs_directory, lease->id);
    DL_DELETE(service->jobs, job);
    quota_refund(&service->quota, lease->owner.uid, RESOURCE_JOBS, 1);
    lease->job = NULL;
    free(job);
}

bool jobs_start(struct service *service, struct fault *fault)
{
    char *path = xasprintf("%s/jobs", service->options.runtime_dir);

    service->jobs_directory = directory_open(path, 0700, fault);
    free(path);
    if (service->jobs_directory < 0)
        return false;
    for (struct lease *lease = service->ledger.leases; lease; lease = lease->by_id.next)
        if ((lease->enforced[API_OPENCL] || lease->enforced[API_CUDA]) &&
            !open_files(service, lease, fault))
            return false;
    return true;
}

/* The slot of a card that is gone keeps its last value: nothing is revoked. */
static void refresh(struct job *job, const struct service *service)
{
    EACH (card, service->table->cards) {
        struct ration ration = capacity_ration(job->lease, card, service->config);
        int slot = job_files_slot(&job->files, card->id, !ration.outside);

        if (slot >= 0)
            job_files_allow(&job->files, slot, ration.size,
                            policy_for(card, &job->lease->owner).alloc_share, ration.bound);
    }
}

void jobs_refresh(struct service *service)
{
    for (struct job *job = service->jobs; job; job = job->next)
        refresh(job, service);
}

void job_outdate(const struct lease *lease)
{
    if (lease && lease->job)
        job_files_outdate(&lease->job->files);
}

void jobs_outdate_all(struct service *service)
{
    /* Attaching to half a table would hide the job's own cards from it. */
    for (struct job *job = service->jobs; job && service->table->complete; job = job->next)
        job_files_outdate(&job->files);
}

void jobs_book_tallies(struct service *service)
{
    for (struct job *job = service->jobs; job; job = job->next) {
        uint64_t charged[ALLOWANCE_SLOTS];
        bool read = false;

        EACH (card, service->table->cards) {
            int slot = card_is_sampled(card) ? -1 : job_files_slot(&job->files, card->id, false);

            if (slot < 0)
                continue;
            if (!read)
                job_files_read_tally(&job->files, charged);
            read = true;
            holders_book_use(job->lease, NULL, card->account, charged[slot]);
        }
    }
}
