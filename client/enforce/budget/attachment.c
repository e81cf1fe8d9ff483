#include "client/enforce/budget/attachment.h"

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
static bool call(struct attachment *attachment, const struct method *method, const void *request,
                 void *reply, struct raw_reply *raw, struct fault *fault)
{
    uint64_t start = now_ms();

    if (client_call(attachment->client, method, request, reply, raw, fault))
        return true;

    uint64_t end = now_ms();

    attachment->quiet_until_ms = end + max_u64(QUIET_MS, 10 * (end - start));
    return false;
}

static bool list_devices(struct attachment *attachment)
{
    struct device_list list = {.older = attachment->devices};

    if (!call(attachment, &method_list_devices, NULL, &list.table, &list.raw, &attachment->trouble))
        return false;
    if (list.older && json_object_equal(raw_reply_parameters(&list.older->raw),
                                        raw_reply_parameters(&list.raw))) {
        raw_reply_free(&list.raw);
        return true;
    }

    struct device_list *kept = malloc(sizeof(*kept));

    if (!kept) {
        raw_reply_free(&list.raw);
        return fail_no_memory(&attachment->trouble);
    }
    *kept = list;
    attachment->devices = kept;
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

static bool adopt_counters(struct attachment *attachment, const struct attach_reply *terms, int *fd)
{
    struct row row;

    if (row_reopen(&attachment->row, *fd)) {
        *fd = -1;
        return open_columns(&attachment->row, terms, &attachment->trouble);
    }
    if (!row_open(&row, *fd, &attachment->trouble))
        return false;
    *fd = -1;
    if (!open_columns(&row, terms, &attachment->trouble)) {
        row_close(&row);
        return false;
    }
    row_close(&attachment->row);
    attachment->row = row;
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

static bool attach_api(struct attachment *attachment, enum api api, string_list visible)
{
    struct attach_request request = {
        .api = api == API_CUDA ? "cuda" : "opencl",
        .id = environment_reservation(),
        .visible = visible,
        .untouched = attachment->untouched,
        .pointer_bits = SELF_POINTER_BITS,
    };
    struct attach_reply terms;
    struct raw_reply raw;

    if (!call(attachment, &method_attach, &request, &terms, &raw, &attachment->trouble))
        return false;

    const struct job_limits *limits = map_limits(&raw, &attachment->trouble);

    if (!limits || !lists_all(&attachment->devices->table, &terms, &attachment->trouble) ||
        !adopt_counters(attachment, &terms, &raw.fds[COUNTERS_FD])) {
        unmap_limits(limits);
        raw_reply_free(&raw);
        return false;
    }
    unmap_limits(attachment->limits);
    json_object_put(attachment->message);
    attachment->limits = limits;
    attachment->terms = terms;
    attachment->message = raw.message;
    raw.message = NULL;
    raw_reply_free(&raw);
    return true;
}

/* Drivers read their variables once, so the first answer holds for the life of the process. */
static bool check_environment(struct attachment *attachment, string_list visible)
{
    struct limits_request request = {
        .visible = visible,
        .pointer_bits = SELF_POINTER_BITS,
    };
    struct limits_reply reply;
    struct raw_reply raw;

    if (attachment->environment_checked)
        return true;
    if (!call(attachment, &method_get_limits, &request, &reply, &raw, &attachment->trouble))
        return false;
    attachment->untouched = !environment_matches(reply.environment);
    attachment->environment_checked =
        !attachment->untouched || attach_api(attachment, API_OPENCL, visible);
    raw_reply_free(&raw);
    return attachment->environment_checked;
}

static bool join(struct attachment *attachment)
{
    string_list visible;

    if (!attachment->client && !(attachment->client = client_new(NULL)))
        return fail_no_memory(&attachment->trouble);
    if (!list_devices(attachment))
        return false;
    if (!devices_visible(&attachment->devices->table, &visible))
        return fail_no_memory(&attachment->trouble);

    /* The environment that is wanted depends on the reservation, so joining comes first. */
    bool joined = (!attachment->uses[API_CUDA] || attach_api(attachment, API_CUDA, visible)) &&
                  (!attachment->uses[API_OPENCL] || (attach_api(attachment, API_OPENCL, visible) &&
                                                     check_environment(attachment, visible)));

    free(visible.items);
    return joined;
}

static uint64_t patience_ms(const struct attachment *attachment)
{
    if (attachment->has_waited)
        return 0;
    if (attachment->trouble.kind == FAULT_NOT_READY)
        return PROBE_PATIENCE_MS;
    return attachment->trouble.kind == FAULT_NO_DAEMON && environment_reservation()
               ? RESTART_PATIENCE_MS
               : 0;
}

static void join_patiently(struct attachment *attachment)
{
    uint64_t start = now_ms();

    while (!(attachment->settled = join(attachment)) && now_ms() - start < patience_ms(attachment))
        poll(NULL, 0, RESTART_POLL_MS);
    attachment->has_waited = true;
    attachment->quiet_until_ms =
        attachment->settled ? 0 : max_u64(attachment->quiet_until_ms, now_ms() + QUIET_MS);
}

void attachment_attach(struct attachment *attachment, enum api api)
{
    attachment->uses[api] = true;
    attachment->has_waited = false;
    join_patiently(attachment);
}

bool attachment_renew(struct attachment *attachment)
{
    if ((attachment->settled && attachment->limits->epoch == attachment->terms.epoch) ||
        now_ms() < attachment->quiet_until_ms)
        return false;
    join_patiently(attachment);
    return true;
}

void attachment_check_descriptor(struct attachment *attachment)
{
    attachment->settled = attachment->settled && row_has_descriptor(&attachment->row);
}

const struct devices_reply *attachment_devices(const struct attachment *attachment)
{
    return attachment->limits ? &attachment->devices->table : NULL;
}

void attachment_measure(struct attachment *attachment, struct use_reply *use, struct raw_reply *raw)
{
    struct fault fault;

    *raw = (struct raw_reply){0};
    if (now_ms() < attachment->quiet_until_ms ||
        !call(attachment, &method_get_use, NULL, use, raw, &fault))
        *use = (struct use_reply){0};
    attachment->measured_at_ms = coarse_ms();
}

bool attachment_measurement_is_old(const struct attachment *attachment)
{
    return coarse_ms() - attachment->measured_at_ms > MEASUREMENT_LIFE_MS;
}

void attachment_leave(struct attachment *attachment)
{
    row_close(&attachment->row);
    unmap_limits(attachment->limits);
    attachment->limits = NULL;
    attachment->terms = (struct attach_reply){0};
    attachment->settled = false;
    attachment->has_waited = false;
    attachment->quiet_until_ms = 0;
}
