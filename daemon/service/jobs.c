#include "daemon/service/jobs.h"

#include "daemon/host/access.h"
#include "daemon/ledger/capacity.h"

/* Enough for a thousand honest jobs. */
#define PATIENCE_PER_USER (CLOCKS_PER_SEC / 200)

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
    EACH (device, service->table->devices) {
        struct ration ration = capacity_ration(job->lease, device, service->config);
        int slot = job_files_slot(&job->files, device->id, !ration.outside);

        if (slot >= 0)
            job_files_allow(&job->files, slot, ration.size,
                            policy_for(device, &job->lease->owner).alloc_share, ration.bound);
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

/* A job that reserved nothing must not claim the memory of a card that its user cannot open. */
static void drop_false_claims(struct job *job, const struct table *table)
{
    const struct user *owner = &job->lease->owner;

    EACH (device, table->devices) {
        int slot = job_files_slot(&job->files, device->id, false);

        if (slot >= 0 && job->files.charged[slot] > 0 &&
            !nodes_admit(device->nodes, owner->uid, owner->groups))
            job->files.charged[slot] = 0;
    }
}

static bool is_on_unsampled_device(struct job *job, const struct table *table)
{
    EACH (device, table->devices)
        if (!device_is_sampled(device) && job_files_slot(&job->files, device->id, false) >= 0)
            return true;
    return false;
}

/* The processor time that is left for one user's tallies in this reading. */
struct patience {
    uint64_t uid;
    clock_t left;
    UT_hash_handle hh;
};

static clock_t *patience_for(struct patience **users, uint64_t uid, struct arena *arena)
{
    struct patience *user;

    HASH_FIND(hh, *users, &uid, sizeof(uid), user);
    if (!user) {
        user = arena_calloc(arena, 1, sizeof(*user));
        *user = (struct patience){.uid = uid, .left = PATIENCE_PER_USER};
        HASH_ADD(hh, *users, uid, sizeof(uid), user);
    }
    return &user->left;
}

/* Those that there was no time for keep their last figures, and come first the next time. */
static void read_counters(struct service *service)
{
    struct arena arena = {0};
    struct patience *users = NULL;
    struct job *job, *next, *done = NULL;

    DL_FOREACH_SAFE (service->jobs, job, next) {
        clock_t *left = patience_for(&users, job->lease->owner.uid, &arena);

        if (*left <= 0 || !is_on_unsampled_device(job, service->table))
            continue;

        clock_t began = clock();
        job_files_read_counters(&job->files, *left);
        if (job->lease->elastic)
            drop_false_claims(job, service->table);
        *left -= clock() - began;
        DL_DELETE(service->jobs, job);
        DL_APPEND(done, job);
    }
    DL_CONCAT(service->jobs, done);
    HASH_CLEAR(hh, users);
    arena_free(&arena);
}

void jobs_book_counters(struct service *service)
{
    read_counters(service);
    for (struct job *job = service->jobs; job; job = job->next)
        EACH (device, service->table->devices) {
            int slot =
                device_is_sampled(device) ? -1 : job_files_slot(&job->files, device->id, false);

            if (slot >= 0)
                holders_book_use(job->lease, NULL, device->account, job->files.charged[slot]);
        }
}
