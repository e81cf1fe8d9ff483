#include "client/enforce/budget/attachment.h"

#include <errno.h>
#include <json.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "client/lib/devices.h"
#include "client/lib/environment.h"
#include "client/lib/self.h"

/* A process that needs the daemon waits this long for it to restart. */
#define RESTART_PATIENCE_MS 3000
/* And this long for its first probe, which by default ends in half the time. */
#define PROBE_PATIENCE_MS 60000
#define RESTART_POLL_MS 50

/* After a failure, calls that can wait are put off. A daemon that hangs then gets less time. */
#define QUIET_MS 1000
#define HUNG_TIMEOUT_MS 200

#define MEASUREMENT_LIFE_MS 100

enum {
    LIMITS_FD,
    COUNTERS_FD,
};

/* Adaptive: it is held so briefly that spinning beats a system call. */
pthread_mutex_t budget_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

/* Good to a few milliseconds, and several times cheaper: every CUDA allocation reads it. */
static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint64_t patience_ms(const struct fault *fault, bool for_restart)
{
    if (fault->kind == FAULT_NOT_READY)
        return PROBE_PATIENCE_MS;
    return fault->kind == FAULT_NO_DAEMON && for_restart ? RESTART_PATIENCE_MS : 0;
}

/* With `patient` it waits for the daemon, though only once for each absence. */
static bool call(struct attachment *attachment, const struct method *method, const void *request,
                 void *reply, struct raw_reply *raw, bool patient)
{
    struct client *client = attachment->client;
    bool waits = patient && !attachment->has_waited;
    bool in_job = attachment->limits || environment_reservation();
    uint64_t start = now_ms();
    struct fault fault;
    bool answered;

    pthread_mutex_unlock(&budget_lock);
    while (!(answered = client_call(client, method, request, reply, raw, &fault)) && waits &&
           now_ms() - start < patience_ms(&fault, in_job))
        poll(nullptr, 0, RESTART_POLL_MS);
    pthread_mutex_lock(&budget_lock);

    attachment->has_waited = !answered && (attachment->has_waited || waits);
    attachment->quiet_until_ms = answered ? 0 : now_ms() + QUIET_MS;
    client_set_timeout(client, !answered && fault.kind == FAULT_TIMED_OUT ? HUNG_TIMEOUT_MS
                                                                          : CLIENT_TIMEOUT_MS);
    if (!answered)
        attachment->trouble = fault;
    return answered;
}

static bool open_columns(struct row *row, const struct attach_reply *reply, struct fault *fault)
{
    EACH (bounds, reply->bounds) {
        if (bounds->slot >= JOB_SLOTS)
            return fail(fault, FAULT_BAD_REPLY, "the daemon named a slot that does not exist");
        if (!row_open_column(row, bounds->slot, fault))
            return false;
    }
    return true;
}

static bool adopt_counters(struct attachment *attachment, const struct attach_reply *reply, int *fd)
{
    struct row row;

    if (row_reopen(&attachment->row, *fd)) {
        *fd = -1;
        return open_columns(&attachment->row, reply, &attachment->trouble);
    }
    if (!row_open(&row, *fd, &attachment->trouble))
        return false;
    *fd = -1;
    if (!open_columns(&row, reply, &attachment->trouble)) {
        row_close(&row);
        return false;
    }
    row_close(&attachment->old_row);
    attachment->old_row = attachment->row;
    attachment->row = row;
    attachment->moving = true;
    attachment->n_rows++;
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
        return nullptr;
    }

    const struct job_limits *limits =
        mmap(nullptr, sizeof(*limits), PROT_READ, MAP_SHARED, raw->fds[LIMITS_FD], 0);
    if (limits == MAP_FAILED) {
        fail(fault, FAULT_SYSTEM_FAILURE, "cannot map the job's limits: %s", strerror(errno));
        return nullptr;
    }
    if (limits->version == JOB_LIMITS_VERSION)
        return limits;
    fail(fault, FAULT_BAD_REPLY, "the daemon is of another version than this installation");
    unmap_limits(limits);
    return nullptr;
}

static struct json_object *table_of(const struct attach_terms *terms)
{
    return json_object_object_get(raw_reply_parameters(&terms->raw), "table");
}

static void keep_terms(struct attachment *attachment, struct attach_terms *terms)
{
    struct attach_terms *last = attachment->terms;
    bool same_table = last && json_object_equal(table_of(last), table_of(terms));

    terms->table = same_table ? last->table : &terms->reply.table;
    terms->older = last;
    attachment->terms = terms;
    if (last && last->table != &last->reply.table) {
        terms->older = last->older;
        raw_reply_free(&last->raw);
        free(last);
    }
}

static bool attach(struct attachment *attachment, const struct limits_request *request,
                   bool patient)
{
    struct attach_terms *terms = calloc(1, sizeof(*terms));

    if (!terms)
        return fail_no_memory(&attachment->trouble);

    const struct job_limits *limits =
        call(attachment, &method_attach, request, &terms->reply, &terms->raw, patient)
            ? map_limits(&terms->raw, &attachment->trouble)
            : nullptr;
    if (!limits || !adopt_counters(attachment, &terms->reply, &terms->raw.fds[COUNTERS_FD])) {
        unmap_limits(limits);
        raw_reply_free(&terms->raw);
        free(terms);
        return false;
    }
    raw_reply_close_fds(&terms->raw);
    unmap_limits(attachment->limits);
    attachment->limits = limits;
    keep_terms(attachment, terms);
    attachment->on_terms();
    row_sign(&attachment->row, terms->reply.signature);
    return true;
}

static bool attach_api(struct attachment *attachment, enum api api, bool patient)
{
    struct limits_request request = {
        .api = apis[api].name,
        .id = environment_reservation(),
        .variables = attachment->variables,
        .pointer_bits = SELF_POINTER_BITS,
        .in_steps = true,
    };

    if (!attach(attachment, &request, patient))
        return false;

    /* The environment that all devices need may be more than those that it sees do. */
    const struct devices_reply *table = attachment->terms->table;
    if (!attachment->terms->reply.untouched || !devices_visible(table, &request.visible))
        return true;

    bool attached =
        request.visible.count == table->devices.count || attach(attachment, &request, patient);
    free(request.visible.items);
    return attached;
}

bool attachment_extend(struct attachment *attachment, const char *device, uint64_t size,
                       struct extend_reply *reply, struct raw_reply *raw)
{
    struct extend_request request = {device, size};

    *raw = (struct raw_reply){};
    if (size == 0 && now_ms() < attachment->quiet_until_ms)
        return false;
    if (call(attachment, &method_extend, &request, reply, raw, size > 0))
        return true;
    attachment->settled &= attachment->trouble.kind != FAULT_NO_SUCH_RESERVATION;
    return false;
}

/* The old row goes only once the daemon has seen the charges in the new one. */
static void finish_move(struct attachment *attachment)
{
    struct extend_reply reply;
    struct raw_reply raw = {};

    if (!attachment->moving || !attachment->old_row.counters)
        return;
    attachment->moving = false;
    EACH (device, attachment->terms->table->devices) {
        attachment_extend(attachment, device->id, 0, &reply, &raw);
        break;
    }
    raw_reply_free(&raw);
    /* Others may still go by a deleted file, and must not take this memory for free. */
    if (!row_is_deleted(&attachment->old_row))
        row_close(&attachment->old_row);
}

static void join(struct attachment *attachment, bool patient)
{
    bool joined = attachment->client || (attachment->client = client_new(nullptr)) ||
                  fail_no_memory(&attachment->trouble);

    for (enum api api = 0; joined && api < N_APIS; api++)
        joined = !attachment->uses[api] || attach_api(attachment, api, patient);
    attachment->settled = joined;
    if (joined || attachment->trouble.kind == FAULT_NO_SUCH_RESERVATION)
        attachment->forgotten = !joined;
    if (!joined)
        attachment->quiet_until_ms = now_ms() + QUIET_MS;
    finish_move(attachment);
}

void attachment_add_api(struct attachment *attachment, enum api api)
{
    /* Drivers read their variables once, so these hold for the life of the process. */
    if (apis[api].reads_variables && !attachment->variables.items)
        environment_read_driver_variables(&attachment->variables);
    attachment->uses[api] = true;
    attachment->has_waited = false;
    join(attachment, true);
}

void attachment_renew(struct attachment *attachment, bool urgent)
{
    /* A program may close every descriptor, and without this one the dead cannot be told. */
    if (urgent && !row_has_descriptor(&attachment->row))
        attachment->settled = false;
    if ((attachment->settled && attachment->limits->epoch == attachment->terms->reply.epoch) ||
        (!urgent && now_ms() < attachment->quiet_until_ms))
        return;
    join(attachment, !attachment->limits);
}

void attachment_measure(struct attachment *attachment, struct use_reply *use, struct raw_reply *raw)
{
    *raw = (struct raw_reply){};
    attachment->measured_at_ms = now_ms();
    if (now_ms() < attachment->quiet_until_ms ||
        !call(attachment, &method_get_use, nullptr, use, raw, false))
        *use = (struct use_reply){};
    attachment->measured_at_ms = now_ms();
}

bool attachment_measurement_is_old(const struct attachment *attachment)
{
    return now_ms() - attachment->measured_at_ms > MEASUREMENT_LIFE_MS;
}

void attachment_leave(struct attachment *attachment)
{
    row_close(&attachment->row);
    row_close(&attachment->old_row);
    unmap_limits(attachment->limits);
    attachment->limits = nullptr;
    attachment->settled = attachment->has_waited = false;
    attachment->quiet_until_ms = 0;
}
