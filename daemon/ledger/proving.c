#include "daemon/ledger/proving.h"

#include "daemon/ledger/capacity.h"

/* Filling a large server's RAM would take minutes, and evict its caches for nothing. */
#define HOST_MOST (16 * GIB)
#define WORTH_PROVING (16 * MIB)
/* Others' use may rise by this much during a proof; a desktop's by the reserve for the display. */
#define HARMLESS_RISE (64 * MIB)

static const char *why_busy(const struct ledger *ledger, const struct device *device)
{
    const struct books *books = device->books;

    if (books->pool.sums.claimed > 0)
        return "it has reservations or jobs; try again when they have ended";
    if (device->source == SOURCE_HOST ? !ledger->host_available.known
                                      : device_is_sampled(device) && !books_other_use(books).known)
        return "its use cannot be measured now, so it may be busy";
    if (device_is_sampled(device) && books->measurement.computing)
        return "a program is computing on it; try again when it is idle";
    return nullptr;
}

static uint64_t room_for_proof(const struct ledger *ledger, const struct device *device)
{
    uint64_t free = device_is_sampled(device) ? device->books->measurement.free : device->size;

    if (device->source == SOURCE_HOST)
        return min_u64(room_of(ledger, device->books, (struct taker){}).shared / 2, HOST_MOST);
    return sub_capped(free, device->drives_display ? DISPLAY_RESERVE : 0);
}

const char *proving_plan(const struct ledger *ledger, const struct device *device,
                         const struct driver_view *view, struct proof_task *task)
{
    const char *why = why_busy(ledger, device);

    if (why)
        return why;
    task->most_total = min_u64(room_for_proof(ledger, device),
                               min_u64(view->unlocked.global_mem_size, device->size));
    task->most_buffer = view->family->proof_may_raise
                            ? task->most_total
                            : min_u64(task->most_total, view->unlocked.max_alloc_size);
    return task->most_total < WORTH_PROVING ? "too little of its memory is free" : nullptr;
}

bool proving_was_disturbed(const struct device *device, uint64_t use_before, uint64_t use_after)
{
    return sub_capped(use_after, use_before) >
           (device->drives_display ? DISPLAY_RESERVE : HARMLESS_RISE);
}
