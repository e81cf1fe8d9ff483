/*
 * Makes one call of libgpumem again and again, failing each of its allocations in turn. The call
 * must give an error or the very same figures, leak nothing, and leave the handle usable.
 */
#include <err.h>
#include <gpumem.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/basics.h"
#include "tests/support/faults/scarcity.h"

typedef gpumem_status operation(gpumem *service);

static char said[4096];

PRINTF_LIKE(1, 2) static void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(said + strlen(said), sizeof(said) - strlen(said), format, arguments);
    va_end(arguments);
}

static gpumem_status devices(gpumem *service)
{
    gpumem_device *first;
    gpumem_status status = gpumem_list_devices(service, &first);

    for (const gpumem_device *each = first; each; each = gpumem_device_next(each))
        say("%s %s %" PRIu64 " %d;", gpumem_device_id(each), gpumem_device_name(each),
            gpumem_device_size(each), gpumem_device_visible(each));
    gpumem_device_free(first);
    return status;
}

static gpumem_status limits(gpumem *service)
{
    gpumem_limits *own;
    gpumem_status status = gpumem_get_limits(service, nullptr, nullptr, &own);

    if (own)
        say("%s %" PRIu64 " %" PRIu64 " %u", gpumem_limits_device(own),
            gpumem_limits_heap_size(own), gpumem_limits_max_alloc_size(own),
            gpumem_limits_address_bits(own));
    gpumem_limits_free(own);
    return status;
}

static gpumem_status fit(gpumem *service)
{
    gpumem_fit *plan;
    gpumem_status status = gpumem_get_fit(service, nullptr, nullptr, 20 * GIB, &plan);

    if (plan)
        say("%" PRIu64 " %" PRIu64 " %" PRIu64, gpumem_fit_passes(plan), gpumem_fit_pieces(plan),
            gpumem_fit_piece_size(plan));
    gpumem_fit_free(plan);
    return status;
}

static void say_capacity(gpumem_capacity *first)
{
    for (const gpumem_capacity *each = first; each; each = gpumem_capacity_next(each)) {
        uint64_t available = 0;

        gpumem_capacity_available(each, &available);
        say("%s %" PRIu64 " %" PRIu64 ";", gpumem_capacity_device(each),
            gpumem_capacity_reserved(each), available);
    }
    gpumem_capacity_free(first);
}

static gpumem_status capacity(gpumem *service)
{
    gpumem_capacity *first;
    gpumem_status status = gpumem_get_capacity(service, nullptr, &first);

    say_capacity(first);
    return status;
}

static gpumem_status watch(gpumem *service)
{
    gpumem_watch *watching;
    gpumem_capacity *first = nullptr;
    gpumem_status status = gpumem_watch_new(service, nullptr, &watching);

    while (status == GPUMEM_OK && !first) {
        poll(&(struct pollfd){.fd = gpumem_watch_fd(watching), .events = POLLIN}, 1, -1);
        status = gpumem_watch_read(watching, &first);
    }
    say_capacity(first);
    gpumem_watch_free(watching);
    return status;
}

static void say_reservations(gpumem_reservation *first)
{
    for (const gpumem_reservation *each = first; each; each = gpumem_reservation_next(each))
        say("%s %s %s %" PRIu64 ";", gpumem_reservation_id(each), gpumem_reservation_name(each),
            gpumem_reservation_device(each, 0), gpumem_reservation_size(each, 0));
    gpumem_reservation_free(first);
}

/* Asking again gives the same one, so a request that lost part of itself would show. */
static gpumem_status reserve(gpumem *service)
{
    gpumem_reservation *made;
    gpumem_status status =
        gpumem_reserve_named(service, "a name that is longer than json-c's first buffer",
                             GPUMEM_SELF, 0, 123456789, nullptr, 0, &made);

    say_reservations(made);
    return status;
}

static gpumem_status reservations(gpumem *service)
{
    gpumem_reservation *first;
    gpumem_status status = gpumem_list_reservations(service, &first);

    say_reservations(first);
    return status;
}

static gpumem_status attempt(operation *operate, gpumem *service)
{
    said[0] = '\0';
    return service ? operate(service) : GPUMEM_ERROR_SYSTEM;
}

/* Returns whether the call made that many allocations. */
static bool starve(operation *operate, int64_t nth, bool lasting, const char *expected)
{
    int64_t live = scarcity->live;

    scarcity->failed = 0;
    scarcity->lasting = lasting;
    scarcity->countdown = nth;

    gpumem *service = gpumem_new(nullptr);
    gpumem_status status = attempt(operate, service);

    /* When json-c cannot add a value to its parent, it forgets the value. */
    bool may_leak = status != GPUMEM_OK && strstr(gpumem_last_error(), "reply");

    scarcity->lasting = scarcity->countdown = 0;
    if (status == GPUMEM_OK ? strcmp(said, expected) != 0 : status != GPUMEM_ERROR_SYSTEM)
        errx(1, "allocation %" PRId64 ": status %d (%s) and \"%s\", not \"%s\"", nth, status,
             gpumem_last_error(), said, expected);
    if (service && (attempt(operate, service) != GPUMEM_OK || strcmp(said, expected) != 0))
        errx(1, "allocation %" PRId64 ": the next call gave \"%s\"", nth, said);
    gpumem_free(service);
    if (scarcity->live != live && !may_leak)
        errx(1, "allocation %" PRId64 ": %" PRId64 " blocks leaked", nth, scarcity->live - live);
    return scarcity->failed > 0;
}

static operation *find_operation(const char *name)
{
    static const struct {
        const char *name;
        operation *operate;
    } operations[] = {
        {"devices", devices},           {"limits", limits}, {"fit", fit},
        {"capacity", capacity},         {"watch", watch},   {"reserve", reserve},
        {"reservations", reservations},
    };

    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (same_text(operations[i].name, name))
            return operations[i].operate;
    errx(2, "usage: starved-library OPERATION once|lasting");
}

int main(int argc, char **argv)
{
    operation *operate = find_operation(argc == 3 ? argv[1] : nullptr);
    gpumem *service = gpumem_new(nullptr);
    static char expected[sizeof(said)];
    int64_t nth = 1;

    if (attempt(operate, service) != GPUMEM_OK)
        errx(1, "%s", gpumem_last_error());
    gpumem_free(service);
    memcpy(expected, said, sizeof(said));
    while (starve(operate, nth, same_text(argv[2], "lasting"), expected))
        nth++;
    printf("%" PRId64 "\n", nth - 1);
    return 0;
}
