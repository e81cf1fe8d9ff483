#include "daemon/service/runtime_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/snapshot.h"
#include "daemon/service/thread.h"

/* Changes gather for this long, so that a burst of them costs few writes and threads. */
#define BACKUP_PAUSE_MS 10
#define PAUSE_AFTER_FAILURE_MS 1000

bool runtime_dir_claim(struct service *service, struct fault *fault)
{
    const char *path = service->options.runtime_dir;
    int fd = directory_open(path, 0755, fault);

    if (fd < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "%s; choose another with --runtime-dir",
                    fault->message);

    /* Not the directory itself, which any user could open and lock first. */
    service->lock = openat(fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool locked = service->lock >= 0 && flock(service->lock, LOCK_EX | LOCK_NB) == 0;
    int error = errno;
    close(fd);
    if (locked)
        return true;
    return error == EWOULDBLOCK
               ? fail(fault, FAULT_SYSTEM_FAILURE, "another gpumemd is already running in %s", path)
               : fail(fault, FAULT_SYSTEM_FAILURE,
                      "cannot write in %s: %s; choose another with --runtime-dir", path,
                      strerror(error));
}

static bool is_deleted(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

static bool is_lost(const struct service *service)
{
    return is_deleted(service->lock) || is_deleted(service->stored.store.fd) ||
           is_deleted(service->job_folders.usual);
}

static void on_change(uv_fs_event_t *watch, const char *name, int events, int status)
{
    (void)name;
    (void)events;
    (void)status;
    if (is_lost(watch->data))
        uv_stop(watch->loop);
}

void runtime_dir_watch(struct service *service)
{
    uv_fs_event_init(service->loop, &service->runtime_watch);
    service->runtime_watch.data = service;
    uv_fs_event_start(&service->runtime_watch, on_change, service->options.runtime_dir, 0);
}

static void write_backup(void *context)
{
    struct service *service = context;

    uv_sleep(backup_write_batch(&service->stored.backup) ? BACKUP_PAUSE_MS
                                                         : PAUSE_AFTER_FAILURE_MS);
}

static void tell_of_failure(const struct service *service)
{
    log_event(LOG_WARNING, "ledger", NULL, "the backup is incomplete: %s",
              service->stored.backup.fault.message);
}

static void on_backed_up(void *context)
{
    struct service *service = context;

    service->backing_up = false;
    if (service->stored.backup.batch && log_allows_client_line(service_now(service)))
        tell_of_failure(service);
}

void runtime_dir_back_up(struct service *service)
{
    struct backup *backup = &service->stored.backup;
    struct fault ignored;

    if (service->backing_up || !backup->noted)
        return;
    backup_begin_batch(backup);
    service->backing_up = thread_run(service->loop, write_backup, on_backed_up, service, &ignored);
    if (!service->backing_up)
        backup_write_batch(backup);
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
        log_event(LOG_ERR, "ledger", NULL, "%s", fault.message);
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
        if (job->files &&
            (lost || is_deleted(job->files->counters_fd) || is_deleted(job->files->limits_fd)))
            freeze(job);
    backup_begin_batch(&service->stored.backup);
    if (!backup_write_batch(&service->stored.backup))
        tell_of_failure(service);
    return lost;
}
