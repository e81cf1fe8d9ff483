#include "client/enforce/budget/touched.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "client/enforce/budget/pagemap.h"

#define WORTH_COUNTING (64 * MIB)

/* Counts take a hundredth of the time, and a little of what growing has cost the process. */
#define PAUSE_PER_COST 100
#define COUNTED_PER_GROWTH 64
#define LEAST_GROWTH (32 * MIB)

#define NS_PER_MS UINT64_C(1'000'000)

static struct {
    uint64_t due_ns;
    uint64_t counted; /* the size of what the last count went through */
    uint64_t mark;    /* the lowest growth_mark() since then */
    uint64_t marked_at_ns;
} pace;

static uint64_t time_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

/*
 * Rises as the process takes pages. Its size alone would miss the copy of a shared page, and its
 * faults alone would miss most of a huge one.
 */
static uint64_t growth_mark(void)
{
    struct rusage usage = {};

    getrusage(RUSAGE_SELF, &usage);
    return pagemap_resident() + (uint64_t)usage.ru_minflt * (uint64_t)getpagesize();
}

bool touched_count(struct handles *handles)
{
    if (handles->untouched == 0)
        return false;

    uint64_t before = handles->touched, began = time_ns(CLOCK_THREAD_CPUTIME_ID);
    int pagemap = pagemap_open();

    pace.mark = growth_mark();
    if (pagemap >= 0) {
        pace.counted = handles_count_touched(handles, pagemap);
        close(pagemap);
    }
    pace.due_ns =
        time_ns(CLOCK_MONOTONIC) + (time_ns(CLOCK_THREAD_CPUTIME_ID) - began) * PAUSE_PER_COST;
    return handles->touched > before;
}

/* A process cannot grow much in a millisecond, so this looks no more often. */
static bool has_grown(uint64_t now_ns)
{
    if (now_ns < pace.marked_at_ns + NS_PER_MS)
        return false;

    uint64_t mark = growth_mark();
    pace.marked_at_ns = now_ns;
    pace.mark = min_u64(pace.mark, mark);
    return mark - pace.mark >= max_u64(LEAST_GROWTH, pace.counted / COUNTED_PER_GROWTH);
}

void touched_count_if_due(struct handles *handles)
{
    if (handles->untouched < WORTH_COUNTING)
        return;

    uint64_t now_ns = time_ns(CLOCK_MONOTONIC);
    if (now_ns >= pace.due_ns || has_grown(now_ns))
        touched_count(handles);
}
