/*
 * library WORK THREADS [DEVICE]
 *
 * Calls libgpumem through one handle, which connects in the first repeat.
 */
#include <gpumem.h>
#include <poll.h>
#include <stdlib.h>

#include "tests/bench/timers/timing.h"

static gpumem *service;
static const char *device;
static gpumem_reservation *held;
static gpumem_watch *watch;

static void check(gpumem_status status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", gpumem_last_error());
}

static void prepare(void)
{
    check(gpumem_prepare(service));
}

static void get_limits(void)
{
    gpumem_limits *limits;

    check(gpumem_get_limits(service, device, nullptr, &limits));
    gpumem_limits_free(limits);
}

static void get_fit(void)
{
    gpumem_fit *fit;

    check(gpumem_get_fit(service, device, nullptr, GIB, &fit));
    gpumem_fit_free(fit);
}

static void get_capacity(void)
{
    gpumem_capacity *capacity;

    check(gpumem_get_capacity(service, device, &capacity));
    gpumem_capacity_free(capacity);
}

static void list_devices(void)
{
    gpumem_device *devices;

    check(gpumem_list_devices(service, &devices));
    gpumem_device_free(devices);
}

static void list_reservations(void)
{
    gpumem_reservation *reservations;

    check(gpumem_list_reservations(service, &reservations));
    gpumem_reservation_free(reservations);
}

static void reserve(void)
{
    check(gpumem_reserve(service, MIB, nullptr, 0, &held));
}

static void reserve_and_release(void)
{
    reserve();
    check(gpumem_release(service, gpumem_reservation_id(held)));
    gpumem_reservation_free(held);
}

/* It grows and shrinks by turns. */
static void resize(void)
{
    static bool large;
    gpumem_reservation *resized;

    large = !large;
    check(gpumem_resize(service, gpumem_reservation_id(held), large ? GIB : MIB, &resized));
    gpumem_reservation_free(resized);
}

static void await_news(void)
{
    gpumem_capacity *news = nullptr;

    while (!news) {
        poll(&(struct pollfd){.fd = gpumem_watch_fd(watch), .events = POLLIN}, 1, -1);
        check(gpumem_watch_read(watch, &news));
    }
    gpumem_capacity_free(news);
}

static void begin_watching(void)
{
    reserve();
    check(gpumem_watch_new(service, device, &watch));
    await_news();
}

static void resize_and_hear_of_it(void)
{
    resize();
    await_news();
}

static const struct work works[] = {
    {"prepare", .timed = prepare},
    {"limits", .timed = get_limits},
    {"fit", .timed = get_fit},
    {"capacity", .timed = get_capacity},
    {"devices", .timed = list_devices},
    {"reservations", .timed = list_reservations},
    {"reserve", .timed = reserve_and_release},
    {"resize", .timed = resize, .before_all = reserve},
    {"watch", .timed = resize_and_hear_of_it, .before_all = begin_watching},
    {},
};

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: library WORK THREADS [DEVICE]");
    device = argv[3];
    service = gpumem_new(nullptr);
    time_work(work_named(works, argv[1]), parse_count(argv[2]));
    gpumem_free(service);
    return EXIT_SUCCESS;
}
