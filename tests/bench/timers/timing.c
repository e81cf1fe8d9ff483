#include "tests/bench/timers/timing.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define THREADS_MOST 64
#define SAMPLES_MOST 20000

static struct {
    uint64_t began_ns, ends_ns;
    atomic_size_t count;
    uint64_t samples[SAMPLES_MOST];
} burst;

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

size_t parse_count(const char *text)
{
    char *end;
    size_t count = strtoul(text, &end, 10);

    if (end == text || (*end && *end != '\n'))
        errx(EXIT_FAILURE, "\"%s\" is no number", text);
    return count;
}

const struct work *work_named(const struct work *works, const char *name)
{
    for (; works->name; works++)
        if (same_text(works->name, name))
            return works;
    errx(EXIT_FAILURE, "no work is called \"%s\"", name);
}

bool burst_begin(void)
{
    char line[32];

    if (!fgets(line, sizeof(line), stdin))
        return false;
    burst.count = 0;
    burst.began_ns = now_ns();
    burst.ends_ns = burst.began_ns + parse_count(line) * 1000;
    return true;
}

bool burst_record(uint64_t began_ns)
{
    uint64_t now = now_ns();
    size_t place = burst.count++;

    if (place < SAMPLES_MOST)
        burst.samples[place] = now - began_ns;
    return now < burst.ends_ns && place < SAMPLES_MOST;
}

void burst_end(void)
{
    printf("%" PRIu64, now_ns() - burst.began_ns);
    for (size_t i = 0; i < min_u64(burst.count, SAMPLES_MOST); i++)
        printf(" %" PRIu64, burst.samples[i]);
    putchar('\n');
    fflush(stdout);
}

static void call_if_given(void (*function)(void))
{
    if (function)
        function();
}

static void *repeat(void *argument)
{
    const struct work *work = argument;

    call_if_given(work->before_thread);
    for (bool again = true; again; call_if_given(work->after_each)) {
        uint64_t began = now_ns();

        work->timed();
        again = burst_record(began);
    }
    return nullptr;
}

void time_work(const struct work *work, size_t n_threads)
{
    pthread_t threads[THREADS_MOST];

    if (n_threads > THREADS_MOST)
        errx(EXIT_FAILURE, "more than %d threads", THREADS_MOST);
    call_if_given(work->before_all);
    while (burst_begin()) {
        for (size_t i = 1; i < n_threads; i++)
            if (pthread_create(&threads[i], nullptr, repeat, (void *)work) != 0)
                errx(EXIT_FAILURE, "cannot start a thread");
        repeat((void *)work);
        for (size_t i = 1; i < n_threads; i++)
            pthread_join(threads[i], nullptr);
        burst_end();
    }
}
