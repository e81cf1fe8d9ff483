#include "client/enforce/budget/job.h"

#include <errno.h>
#include <json.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "client/lib/deadline.h"
#include "client/lib/devices.h"
#include "client/lib/environment.h"
#include "client/lib/self.h"

/* A process that starts while the daemon restarts waits this long for it. */
#define RESTART_PATIENCE_MS 3000
/* And this long for its first probe, which by default ends in half the time. */
#define PROBE_PATIENCE_MS 60000
#define RESTART_POLL_MS 50
#define QUIET_MS 1000
#define MEASUREMENT_LIFE_MS 100

enum {
    LIMITS_FD,
    COUNTERS_FD,
};

/* Callers keep pointers into a list, so those that it replaced stay too. */
struct device_list {
    struct devices_reply table;
    struct raw_reply raw;
    struct device_list *older;
};

static uint64_t now_ms(void)
{
    return deadline_after(0);
}

/* Good to a few milliseconds, and several times cheaper: every CUDA allocation reads it. */
static uint64_t coarse_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* After a failure, a daemon that hangs may take no more than a tenth of the program's time. */
static bool call(struct job *job, const struct method *method, const void *request, void *reply,
                 struct raw_reply *raw, struct fault *fault)
{
    uint64_t start = now_ms();

    if (client_call(job->client, method, request, reply, raw, fault))
        return true;

    uint64_t end = now_ms();

    job->quiet_until_ms = end + max_u64(QUIET_MS, 10 * (end - start));
    return false;
}

static bool list_devices(struct job *job)
{
    struct device_list list = {.older = job->devices};

    if (!call(job, &method_list_devices, NULL, &list.table, &list.raw, &job->trouble))
        return false;
    if (list.older && json_object_equal(raw_reply_parameters(&list.older->raw),
                                        raw_reply_parameters(&list.raw))) {
        raw_reply_free(&list.raw);
        return true;
    }

    struct device_list *kept = malloc(sizeof(*kept));

    if (!kept) {
        raw_reply_free(&list.raw);
        return fail_no_memory(&job->trouble);
    }
    *kept = list;
    job->devices = kept;
    return true;
}

static bool open_columns(struct row *row, const struct attach_reply *terms, struct fault *fault)
{
    EACH (bounds, terms->bounds) {
        if (bounds->slot >= JOB_SLOTS)
            return fail(fault, FAULT_BAD_REPLY, "the daemon named a slot that does not exist");
        if (!row_open_column(row, bounds->slot, fault))
            return false;
    }
    return true;
}

static bool adopt_counters(struct job *job, const struct attach_reply *terms, int *fd)
{
    struct row row;

    if (row_reopen(&job->row, *fd)) {
        *fd = -1;
        return open_columns(&job->row, terms, &job->trouble);
    }
    if (!row_open(&row, *fd, &job->trouble))
        return false;
    *fd = -1;
    if (!open_columns(&row, terms, &job->trouble)) {
        row_close(&row);
        return false;
    }
    row_close(&job->row);
    job->row = row;
    job->n_rows++;
    return true;
}

static void unmap_limits(const struct job_limits *limits)
{
    if (limits)
        munmap((void *)limits, sizeof(*limits));
}

static const struct job_limits *map_limits(const struct raw_reply *raw, struct fault *fault)
{
    if (raw->n_fds <= COUNTERS_FD) {
        fail(fault, FAULT_BAD_REPLY, "the job's files did not arrive; are too many files open?");
        return NULL;
    }

    const struct job_limits *limits =
        mmap(NULL, sizeof(*limits), PROT_READ, MAP_SHARED, raw->fds[LIMITS_FD], 0);

    if (limits == MAP_FAILED) {
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot map the job's allowance: %s", strerror(errno));
        return NULL;
    }
    if (limits->version == JOB_LIMITS_VERSION)
        return limits;
    fail(fault, FAULT_BAD_REPLY, "the daemon is of another version than this installation");
    unmap_limits(limits);
    return NULL;
}

/* A probe can end between the listing and the attachment, whose terms would then stand for good. */
static bool lists_all(const struct devices_reply *table, const struct attach_reply *terms,
                      struct fault *fault)
{
    EACH (bounds, terms->bounds) {
        const struct device_info *device = devices_find(table, bounds->device);

        if (!device || !device_driver(device, bounds->platform))
            return fail_about(fault, FAULT_NOT_READY, NULL);
    }
    return true;
}

static bool attach_api(struct job *job, enum budget_api api, string_list visible)
{
    struct attach_request request = {
        .api = api == BUDGET_CUDA ? "cuda" : "opencl",
        .id = environment_reservation(),
        .visible = visible,
        .untouched = job->untouched,
        .pointer_bits = SELF_POINTER_BITS,
    };
    struct attach_reply terms;
    struct raw_reply raw;

    if (!call(job, &method_attach, &request, &terms, &raw, &job->trouble))
        return false;

    const struct job_limits *limits = map_limits(&raw, &job->trouble);

    if (!limits || !lists_all(&job->devices->table, &terms, &job->trouble) ||
        !adopt_counters(job, &terms, &raw.fds[COUNTERS_FD])) {
        unmap_limits(limits);
        raw_reply_free(&raw);
        return false;
    }
    unmap_limits(job->limits);
    json_object_put(job->message);
    job->limits = limits;
    job->terms = terms;
    job->message = raw.message;
    raw.message = NULL;
    raw_reply_free(&raw);
    return true;
}

/* Drivers read their variables once, so the first answer holds for the life of the process. */
static bool check_environment(struct job *job, string_list visible)
{
    struct limits_request request = {
        .visible = visible,
        .pointer_bits = SELF_POINTER_BITS,
    };
    struct limits_reply reply;
    struct raw_reply raw;

    if (job->environment_checked)
        return true;
    if (!call(job, &method_get_limits, &request, &reply, &raw, &job->trouble))
        return false;
    job->untouched = !environment_matches(reply.environment);
    job->environment_checked = !job->untouched || attach_api(job, BUDGET_OPENCL, visible);
    raw_reply_free(&raw);
    return job->environment_checked;
}

static bool join(struct job *job)
{
    string_list visible;

    if (!job->client && !(job->client = client_new(NULL)))
        return fail_no_memory(&job->trouble);
    if (!list_devices(job))
        return false;
    if (!devices_visible(&job->devices->table, &visible))
        return fail_no_memory(&job->trouble);

    /* The environment that is wanted depends on the reservation, so joining comes first. */
    bool joined = (!job->uses[BUDGET_CUDA] || attach_api(job, BUDGET_CUDA, visible)) &&
                  (!job->uses[BUDGET_OPENCL] ||
                   (attach_api(job, BUDGET_OPENCL, visible) && check_environment(job, visible)));

    free(visible.items);
    return joined;
}

static uint64_t patience_ms(const struct job *job)
{
    if (job->has_waited)
        return 0;
    if (job->trouble.kind == FAULT_NOT_READY)
        return PROBE_PATIENCE_MS;
    return job->trouble.kind == FAULT_NO_DAEMON && environment_reservation() ? RESTART_PATIENCE_MS
                                                                             : 0;
}

static void join_patiently(struct job *job)
{
    uint64_t start = now_ms();

    while (!(job->settled = join(job)) && now_ms() - start < patience_ms(job))
        poll(NULL, 0, RESTART_POLL_MS);
    job->has_waited = true;
    job->quiet_until_ms = job->settled ? 0 : max_u64(job->quiet_until_ms, now_ms() + QUIET_MS);
}

void job_attach(struct job *job, enum budget_api api)
{
    job->uses[api] = true;
    job->has_waited = false;
    join_patiently(job);
}

bool job_renew(struct job *job)
{
    if ((job->settled && job->limits->epoch == job->terms.epoch) || now_ms() < job->quiet_until_ms)
        return false;
    join_patiently(job);
    return true;
}

void job_check_descriptor(struct job *job)
{
    job->settled = job->settled && row_has_descriptor(&job->row);
}

const struct devices_reply *job_devices(const struct job *job)
{
    return job->limits ? &job->devices->table : NULL;
}

void job_measure(struct job *job, struct use_reply *use, struct raw_reply *raw)
{
    struct fault fault;

    *raw = (struct raw_reply){0};
    if (now_ms() < job->quiet_until_ms || !call(job, &method_get_use, NULL, use, raw, &fault))
        *use = (struct use_reply){0};
    job->measured_at_ms = coarse_ms();
}

bool job_measurement_is_old(const struct job *job)
{
    return coarse_ms() - job->measured_at_ms > MEASUREMENT_LIFE_MS;
}

void job_leave(struct job *job)
{
    row_close(&job->row);
    unmap_limits(job->limits);
    job->limits = NULL;
    job->terms = (struct attach_reply){0};
    job->settled = false;
    job->has_waited = false;
    job->quiet_until_ms = 0;
}
