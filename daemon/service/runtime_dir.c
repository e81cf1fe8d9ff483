#include "daemon/service/runtime_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/host/files.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/snapshot.h"

#define BACKUP_RETRY_MS 1000

/* Returns the lock's descriptor; or -1, with errno set. */
static int lock_folder(const char *path, const char *name)
{
    /* Not the directory itself, which any user could open and lock first. */
    int lock = open(path_of("%s/%s", path, name).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    return lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 ? lock : -1;
}

static bool make_folder(const char *path, const char *option, struct fault *fault)
{
    int folder = directory_open(path, 0755, fault);

    if (folder < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "%s; choose another with %s", fault->message,
                    option);
    close(folder);
    return true;
}

static bool fail_to_lock(const char *path, const char *option, struct fault *fault)
{
    if (errno == EWOULDBLOCK)
        return fail(fault, FAULT_SYSTEM_FAILURE,
                    "another gpumemd is already running in %s; choose another with %s", path,
                    option);
    return fail(fault, FAULT_SYSTEM_FAILURE, "cannot write in %s: %s; choose another with %s", path,
                strerror(errno), option);
}

bool runtime_dir_claim(struct service *service, struct fault *fault)
{
    const char *runtime = service->options.runtime_dir, *state = service->options.state_dir;

    if (!make_folder(runtime, "--runtime-dir", fault))
        return false;
    service->lock = lock_folder(runtime, "lock");
    if (service->lock < 0)
        return fail_to_lock(runtime, "--runtime-dir", fault);
    /* A state folder that has turned read-only is no reason to leave running jobs unserved. */
    return make_folder(state, "--state-dir", fault) &&
           (lock_folder(state, "state-lock") >= 0 || errno != EWOULDBLOCK ||
            fail_to_lock(state, "--state-dir", fault));
}

static bool is_lost(const struct service *service)
{
    return file_is_deleted(service->lock) || file_is_deleted(service->stored.store.fd) ||
           file_is_deleted(service->job_folders.usual);
}

static void on_change(uv_fs_event_t *watch, [[maybe_unused]] const char *name,
                      [[maybe_unused]] int events, [[maybe_unused]] int status)
{
    if (is_lost(watch->data))
        uv_stop(watch->loop);
}

void runtime_dir_watch(struct service *service)
{
    service_timer_init(service, &service->backup_retry);
    uv_fs_event_init(service->loop, &service->runtime_watch);
    service->runtime_watch.data = service;
    uv_fs_event_start(&service->runtime_watch, on_change, service->options.runtime_dir, 0);
}

static void retry_backup(uv_timer_t *timer)
{
    backup_rewrite(&((struct service *)timer->data)->stored.backup);
}

void runtime_dir_mend_backup(struct service *service)
{
    if (backup_is_behind(&service->stored.backup) &&
        !uv_is_active((uv_handle_t *)&service->backup_retry))
        uv_timer_start(&service->backup_retry, retry_backup, BACKUP_RETRY_MS, 0);
}

/* No later daemon can read a deleted file, so the job stops at what it holds, and that is noted. */
static void freeze(struct job *job)
{
    struct fault fault;

    EACH_LINKED (account, job->accounts, job_next) {
        account->borrowed = 0;
        account->withheld = WIRE_INT_MAX;
        account_update(account);
    }
    accounts_publish(job->ledger);
    job_lose_counters(job, true);
    job_files_remove(job->files, job->id);
    if (!job_store(job, &fault))
        log_event(LOG_ERR, "ledger", nullptr, "%s", fault.message);
}

bool runtime_dir_rescue(struct service *service)
{
    bool lost = is_lost(service);

    if (lost) {
        log_event(LOG_ERR, "runtime-dir-lost", service->options.runtime_dir,
                  "this folder, or part of it, was deleted; the next start takes up the backup");
        ledger_store_abandon(&service->stored);
    }
    EACH_LINKED (job, service->ledger.jobs, hh.next)
        if (job->files && (lost || file_is_deleted(job->files->counters_fd) ||
                           file_is_deleted(job->files->limits_fd)))
            freeze(job);
    backup_rewrite(&service->stored.backup);
    return lost;
}
