#include "client/enforce/budget/touched.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "client/enforce/budget/pagemap.h"

#define WORTH_COUNTING (64 * MIB)

/* The next count waits for a hundred times its cost, or for growth that has cost ten times it. */
#define PAUSE_PER_COST 100
#define GROWTH_PER_NS 32
#define LEAST_GROWTH (32 * MIB)

#define NS_PER_MS UINT64_C(1'000'000)

static struct pace {
    uint64_t due_ns;
    uint64_t cost_ns;
    uint64_t mark; /* the lowest growth_mark() since the last count */
    uint64_t marked_at_ns;
} pace;

/* A page that nobody writes, so it is shared for as long as any child shares the others. */
static void *witness = MAP_FAILED;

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
        handles_count_touched(handles, pagemap,
                              witness != MAP_FAILED && pagemap_touched(pagemap, witness, 1) > 0);
        close(pagemap);
    }
    pace.cost_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    pace.due_ns = time_ns(CLOCK_MONOTONIC) + pace.cost_ns * PAUSE_PER_COST;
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
    return mark - pace.mark >= max_u64(LEAST_GROWTH, pace.cost_ns * GROWTH_PER_NS);
}

void touched_count_if_due(struct handles *handles)
{
    if (handles->untouched < WORTH_COUNTING)
        return;

    uint64_t now_ns = time_ns(CLOCK_MONOTONIC);
    if (now_ns >= pace.due_ns || has_grown(now_ns))
        touched_count(handles);
}

void touched_before_fork(struct handles *handles)
{
    if (witness == MAP_FAILED)
        witness = mmap(nullptr, 1, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    handles_forget_touched(handles);
    pace = (struct pace){};
}

void touched_start_child(void)
{
    /* The parent's stays mapped, and so shared. */
    witness = MAP_FAILED;
}
