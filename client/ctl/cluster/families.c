#include "client/ctl/cluster/families.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/ctl/cluster/exposition.h"
#include "client/ctl/job_table.h"
#include "client/ctl/naming.h"
#include "client/ctl/output.h"

/* One reservation's part of one device. */
struct listed_grant {
    const struct reservation_info *reservation;
    const struct grant_info *grant;
};

typedef LIST_OF(struct listed_grant) grant_list;

/* A gauge with one sample for each element of a list; `value` is worked out from `it`. */
#define PER_DEVICE(list, id, name, help, value)               \
    do {                                                      \
        struct metric_family family = gauge(out, name, help); \
        EACH (it, list)                                       \
            sample(family, value, LABELS("device", it->id));  \
    } while (0)

static void print_devices(FILE *out, const struct devices_reply *table)
{
    struct metric_family info = gauge(out, "device_info", "What each device is.");

    EACH (device, table->devices)
        sample(info, known(1),
               LABELS("device", device->id, "name", device->name, "vendor", device->vendor, "type",
                      device->type, "pci", device->pci));
    PER_DEVICE(table->devices, id, "device_size_bytes",
               "The largest total that the device's drivers report.", known(it->size));
}

static void print_limits(FILE *out, const struct limits_reply *reply)
{
    PER_DEVICE(reply->limits, device, "max_alloc_bytes", "The largest single buffer.",
               known(it->max_alloc_size));
    PER_DEVICE(reply->limits, device, "address_size_bytes", "The size of a device address.",
               known(it->address_bits / 8));
    PER_DEVICE(reply->limits, device, "limits_proved",
               "Whether writing and reading back has proved the limits.", known(it->proved));
}

static void print_capacity(FILE *out, const struct capacity_reply *reply)
{
    PER_DEVICE(reply->capacity, device, "heap_bytes", "The memory that policy lets programs use.",
               known(it->heap_size));
    PER_DEVICE(reply->capacity, device, "reserved_bytes",
               "Held by jobs: for each, the greater of its reservations and its use.",
               known(it->reserved));
    PER_DEVICE(reply->capacity, device, "other_use_bytes", "In use outside every job.",
               it->other_use);
    PER_DEVICE(reply->capacity, device, "available_bytes",
               "What can be reserved now; absent while unknown.", it->machine_available);

    struct metric_family source = gauge(out, "source_info", "What measures the device's use.");
    EACH (capacity, reply->capacity)
        sample(source, known(1), LABELS("device", capacity->device, "source", capacity->source));
}

static int by_device_and_user(const void *left, const void *right)
{
    const struct listed_grant *a = left;
    const struct listed_grant *b = right;
    int order = strcmp(a->grant->device, b->grant->device);

    return order != 0 ? order
                      : (a->reservation->uid > b->reservation->uid) -
                            (a->reservation->uid < b->reservation->uid);
}

static grant_list sorted_grants(const struct reservations_reply *ledger)
{
    grant_list grants = {};
    size_t count = 0;

    EACH_LISTED (reservation, *ledger)
        count += reservation->grants.count;
    grants.items = must(calloc(count + 1, sizeof(*grants.items)));
    EACH_LISTED (reservation, *ledger)
        EACH (grant, reservation->grants)
            grants.items[grants.count++] = (struct listed_grant){reservation, grant};
    qsort(grants.items, grants.count, sizeof(*grants.items), by_device_and_user);
    return grants;
}

typedef maybe_u64 figure_of(const struct listed_grant *listed);

static maybe_u64 size_of(const struct listed_grant *listed)
{
    return known(listed->grant->size);
}

static maybe_u64 use_of(const struct listed_grant *listed)
{
    return listed->grant->used;
}

static maybe_u64 overrun_of(const struct listed_grant *listed)
{
    return grant_overrun(listed->reservation, listed->grant);
}

static maybe_u64 enforcement_of(const struct listed_grant *listed)
{
    return known(listed->reservation->enforced.count > 0);
}

static void per_reservation(struct metric_family family, grant_list grants, figure_of *figure)
{
    EACH (listed, grants) {
        const struct reservation_info *it = listed->reservation;

        sample(family, figure(listed),
               LABELS("device", listed->grant->device, "user", user_name(it->uid), "reservation",
                      it->id, "name", it->name, "parent", it->parent));
    }
}

/* A nested reservation is part of its parent's figures already. */
static void per_user(struct metric_family family, grant_list grants, figure_of *figure)
{
    maybe_u64 sum = UNKNOWN;

    EACH (listed, grants) {
        maybe_u64 part = figure(listed);
        char uid[24];

        if (part.known && !listed->reservation->parent)
            sum = known(add_capped(sum.value, part.value));
        if (listed + 1 < grants.items + grants.count && by_device_and_user(listed, listed + 1) == 0)
            continue;
        snprintf(uid, sizeof(uid), "%" PRIu64, listed->reservation->uid);
        sample(family, sum,
               LABELS("device", listed->grant->device, "user", user_name(listed->reservation->uid),
                      "uid", uid));
        sum = UNKNOWN;
    }
}

static void print_reservations(FILE *out, const struct reservations_reply *ledger)
{
    grant_list grants = sorted_grants(ledger);

    per_user(gauge(out, "user_reserved_bytes", "Granted to the user."), grants, size_of);
    per_user(gauge(out, "user_used_bytes", "Measured in the user's jobs."), grants, use_of);
    per_reservation(gauge(out, "reservation_size_bytes", "Granted to the reservation."), grants,
                    size_of);
    per_reservation(gauge(out, "reservation_used_bytes", "Measured in the reservation."), grants,
                    use_of);
    per_reservation(gauge(out, "reservation_overrun_bytes", "Measured beyond what was granted."),
                    grants, overrun_of);
    per_reservation(gauge(out, "reservation_enforced", "Whether enforcement has attached."), grants,
                    enforcement_of);
    free(grants.items);
}

static void print_statistics(FILE *out, const struct statistics_reply *statistics)
{
    uint64_t wanted = 0;
    uint64_t longest = 0;

    EACH (waiter, statistics->waiters) {
        wanted = add_capped(wanted, mul_capped(waiter->size, max_u64(waiter->devices.count, 1)));
        longest = max_u64(longest, waiter->waited_ms);
    }
    sample(gauge(out, "waiters", "Requests that wait for memory."),
           known(statistics->waiters.count), NO_LABELS);
    sample(gauge(out, "waiting_bytes", "The memory that they wait for."), known(wanted), NO_LABELS);
    sample_seconds(gauge(out, "longest_wait_seconds", "How long the oldest of them has waited."),
                   known(longest), NO_LABELS);
    sample(counter(out, "grants_total", "Reservations granted."), known(statistics->granted),
           NO_LABELS);

    struct metric_family refusals = counter(out, "refusals_total", "Requests for memory refused.");
    EACH (refusal, statistics->refusals)
        sample(refusals, known(refusal->count), LABELS("reason", refusal->reason));
}

static int by_source_and_message(const void *left, const void *right)
{
    const struct problem *a = left;
    const struct problem *b = right;
    int order = strcmp(a->source, b->source);

    return order != 0 ? order : strcmp(a->message, b->message);
}

/* node_exporter takes a repeated series for an error, so a repeated problem is printed once. */
static void print_problem_families(FILE *out, problem_list problems)
{
    problem_list sorted = {must(calloc(problems.count + 1, sizeof(struct problem))), 0};

    EACH (problem, problems)
        sorted.items[sorted.count++] = *problem;
    qsort(sorted.items, sorted.count, sizeof(*sorted.items), by_source_and_message);
    sample(gauge(out, "problems", "Drivers, devices and rules with something wrong."),
           known(problems.count), NO_LABELS);

    struct metric_family info = gauge(out, "problem_info", "What is wrong.");
    EACH (problem, sorted)
        if (problem == sorted.items || by_source_and_message(problem - 1, problem) != 0)
            sample(info, known(1), LABELS("source", problem->source, "message", problem->message));
    free(sorted.items);
}

void families_print(FILE *out, const struct readings *readings)
{
    sample(gauge(out, "up", "Whether gpumemd answered."), known(readings != nullptr), NO_LABELS);
    if (!readings)
        return;
    print_devices(out, &readings->table);
    print_limits(out, &readings->limits);
    print_capacity(out, &readings->capacities);
    print_reservations(out, &readings->ledger);
    print_statistics(out, &readings->statistics);
    print_problem_families(out, readings->table.problems);
}
