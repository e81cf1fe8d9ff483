#include "client/enforce/opencl/device_map.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/devices.h"
#include "proto/opencl_device.h"
#include "proto/text.h"

/* In bytes: four channels of 32 bits. */
#define LARGEST_PIXEL 16

/* Root devices, whose handles last. The list only grows, so readers need no lock. */
struct entry {
    cl_device_id device;
    struct mapped_device mapped;
    struct entry *older;
};

static const struct budget *budget;
static _Atomic(struct entry *) entries;
static thread_local bool asking;

static void join_job(void)
{
    const struct budget *loaded = budget_load();

    if (loaded && loaded->attach(API_OPENCL))
        budget = loaded;
}

const struct budget *the_budget(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, join_job);
    return budget;
}

bool device_map_is_asking(void)
{
    return asking;
}

bool device_map_has_cpu(void)
{
    for (const struct entry *entry = entries; entry; entry = entry->older)
        if (entry->mapped.cpu)
            return true;
    return false;
}

static void enter(cl_device_id device, struct mapped_device mapped)
{
    struct entry *entry = malloc(sizeof(*entry));

    if (!entry)
        return;
    *entry = (struct entry){device, mapped, entries};
    while (!atomic_compare_exchange_weak(&entries, &entry->older, entry))
        continue;
}

static void report_stranger(cl_device_id device)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    struct opencl_identity identity;

    if (opencl_identify(device, &identity) && !atomic_flag_test_and_set(&reported))
        fprintf(stderr, "gpumem: hiding %s (%s), which gpumemd does not know\n",
                text_clean(identity.name), text_clean(identity.platform));
}

static size_t get_number(cl_device_id device, cl_device_info name)
{
    cl_uint number = 0;

    beneath(device)->clGetDeviceInfo(device, name, sizeof(number), &number, nullptr);
    return number;
}

/* What the device needs of a host pointer to use it in place, under an image too. */
static size_t storage_alignment(cl_device_id device)
{
    return max_u64(get_number(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / CHAR_BIT,
                   get_number(device, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT) * LARGEST_PIXEL);
}

static struct mapped_device map(cl_device_id handle, const struct device_info *device,
                                const struct driver *driver)
{
    bool cpu = same_text(device->type, "cpu");

    return (struct mapped_device){.view = budget->view(device->id, driver->platform),
                                  .nvidia = same_text(driver->family, "nvidia"),
                                  .pocl = same_text(driver->family, "pocl"),
                                  .rusticl = same_text(driver->family, "rusticl"),
                                  .clover = same_text(driver->family, "clover"),
                                  .cpu = cpu,
                                  .storage_alignment = cpu ? storage_alignment(handle) : 0};
}

static struct mapped_device identify(cl_device_id handle)
{
    const struct devices_reply *table = budget->devices();
    struct mapped_device mapped = {.view = BUDGET_STRANGER};
    const struct driver *driver;

    if (!table)
        return mapped;
    asking = true;

    const struct device_info *device = devices_find_opencl(table, handle, &driver);

    asking = false;
    if (device)
        mapped = map(handle, device, driver);
    if (mapped.view == BUDGET_STRANGER)
        report_stranger(handle);
    else
        enter(handle, mapped);
    return mapped;
}

struct mapped_device device_map_find(cl_device_id device)
{
    for (;;) {
        cl_device_id parent = nullptr;

        for (const struct entry *entry = entries; entry; entry = entry->older)
            if (entry->device == device)
                return entry->mapped;
        if (beneath(device)->clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id),
                                             &parent, nullptr) != CL_SUCCESS ||
            !parent)
            return identify(device);
        device = parent;
    }
}

bool device_map_hides(cl_device_id device)
{
    struct budget_limits limits;

    return !budget->limits(device_map_find(device).view, &limits) && budget->devices();
}
