#include "client/enforce/budget/touched.h"

#include <time.h>
#include <unistd.h>

#include "client/enforce/budget/pagemap.h"

#define WORTH_COUNTING (64 * MIB)

/* Counts that find little get a hundredth of the time, which can be saved up for some seconds. */
#define PAUSE_PER_COST 100
#define NS_PER_S UINT64_C(1000000000)
#define MOST_SAVED_NS (3 * NS_PER_S)

static uint64_t time_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* Returns the size of what it went through. */
static uint64_t count(struct handles *handles)
{
    int pagemap = pagemap_open();
    uint64_t counted = pagemap < 0 ? handles->untouched : handles_count_touched(handles, pagemap);

    if (pagemap >= 0)
        close(pagemap);
    return counted;
}

bool touched_count(struct handles *handles)
{
    uint64_t before = handles->touched;

    if (handles->untouched > 0)
        count(handles);
    return handles->touched > before;
}

void touched_count_if_due(struct handles *handles)
{
    static uint64_t due_ns;

    if (handles->untouched < WORTH_COUNTING || time_ns(CLOCK_MONOTONIC) < due_ns)
        return;

    uint64_t before = handles->touched, began = time_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t counted = count(handles), cost = time_ns(CLOCK_THREAD_CPUTIME_ID) - began;

    /* Counting a page costs little beside touching it, so a count that finds much is free. */
    if (handles->touched < before + counted / 4)
        due_ns = max_u64(due_ns, sub_capped(time_ns(CLOCK_MONOTONIC), MOST_SAVED_NS)) +
                 cost * PAUSE_PER_COST;
}
