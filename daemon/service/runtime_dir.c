#include "daemon/service/runtime_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/ledger/queue.h"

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
           is_deleted(service->jobs_directory);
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

/* No later daemon can read a deleted file, so jobs stop at what they hold, and that is noted. */
static void freeze_jobs(struct ledger *ledger)
{
    EACH_LINKED (job, ledger->jobs, hh.next)
        EACH_LINKED (account, job->files ? job->accounts : NULL, job_next) {
            account->borrowed = 0;
            account->withheld = WIRE_INT_MAX;
            account_update(account);
        }
    accounts_publish(ledger);
    EACH_LINKED (job, ledger->jobs, hh.next)
        EACH_LINKED (account, job->accounts, job_next)
            account->most = account->charged + account->lost;
}

static bool store_all(struct ledger *ledger, struct fault *fault)
{
    EACH_LINKED (job, ledger->jobs, hh.next)
        if (!job_store(job, fault))
            return false;
    EACH_LINKED (reservation, ledger->reservations, by_id.next)
        if (!reservation_store(reservation, fault))
            return false;
    EACH_LINKED (request, ledger->queue.waiters, next)
        queue_store_place(ledger, request);
    return true;
}

bool runtime_dir_rescue(struct service *service)
{
    struct fault fault;

    if (!is_lost(service))
        return false;
    freeze_jobs(&service->ledger);
    store_close(&service->stored.store);

    bool saved =
        ledger_store_open(&service->stored, service->options.state_dir, SAVED_LEDGER, &fault) &&
        store_all(&service->ledger, &fault);
    log_event(LOG_ERR, "runtime-dir-lost", service->options.runtime_dir,
              "this folder, or part of it, was deleted; %s",
              saved ? "the ledger is saved, and the next start takes it up" : fault.message);
    return true;
}
