/* Which sizes a driver accepts, and where it puts the bytes. */
#include "tests/support/sim/icd.h"

bool device_accepts_size(cl_device_id device, size_t size, cl_mem_flags flags)
{
    return size <= device->max_alloc_size || flags & number_of(device->traits, "exempting_flags");
}

bool place(struct placement *placement, cl_device_id device, size_t size, bool in_host)
{
    uint64_t largest = number_of(device->traits, "largest_working_buffer");
    int64_t bytes = (int64_t)size;

    if (placement->device)
        return true;
    if (bytes < 0 || (largest && size > largest))
        return false;
    if (!in_host && account_change(&device->account, bytes, 0))
        *placement = (struct placement){device, .on_card = bytes};
    else if ((in_host || flag_of(device->traits, "spills")) &&
             account_change(&device->account, 0, bytes))
        *placement = (struct placement){device, .in_host = bytes};
    return placement->device;
}

void unplace(struct placement *placement)
{
    if (placement->device)
        account_change(&placement->device->account, -placement->on_card, -placement->in_host);
}
