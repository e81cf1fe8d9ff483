#include "daemon/devices/fit.h"

#include "proto/job_limits.h"

static uint64_t divide_up(uint64_t size, uint64_t part)
{
    return size / part + (size % part != 0);
}

/* Equal aligned pieces: the fewest passes, and then the fewest pieces. Sizes are in blocks. */
static void split(struct fit *fit, uint64_t block, uint64_t size, uint64_t room, uint64_t largest)
{
    /* Rounding pieces up can overfill the heap; a piece more, or else a pass more, mends that. */
    for (fit->passes = divide_up(size, room);; fit->passes += 1 + fit->passes / 1024) {
        uint64_t each_pass = divide_up(size, fit->passes);
        uint64_t fewest = divide_up(each_pass, largest);

        for (fit->pieces = fewest; fit->pieces <= fewest + 64; fit->pieces++) {
            uint64_t piece = divide_up(each_pass, fit->pieces);

            fit->piece_size = piece * block;
            if (piece * fit->pieces <= room)
                return;
        }
    }
}

struct fit fit_plan(const struct limits *limits, uint64_t overhead, uint64_t alignment,
                    uint64_t size)
{
    struct fit fit = {
        .device = limits->device,
        .verdict = "never",
        .alignment = max_u64(alignment, 1),
        .fits_host_memory = size <= value_or(limits->host_memory_size, 0),
    };
    uint64_t block = max_u64(fit.alignment, overhead ? DEVICE_PAGE : 1);
    uint64_t room = room_for_buffers(limits->heap_size, overhead) / block;
    uint64_t largest = min_u64(limits->max_alloc_size / block, room);

    if (size <= limits->max_alloc_size) {
        fit.verdict = "one_buffer";
        fit.passes = fit.pieces = 1;
        fit.piece_size = size;
    } else if (largest > 0) {
        split(&fit, block, divide_up(size, block), room, largest);
        fit.verdict = fit.passes == 1 ? "pieces" : "passes";
    }
    return fit;
}
