/*
 * A simulated libnvidia-ml.so.1. Every call reads the description afresh.
 *
 * Its "devices" are the cards, then their MIG instances. A handle is a place in that list, plus 1.
 * The types are written from NVIDIA's nvml.h, not taken from the product, so that a slip shows.
 */
#include "tests/support/sim/card.h"

#include <stdio.h>
#include <strings.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
    LIBRARY_VERSION_MISMATCH = 18,
    ARGUMENT_VERSION_MISMATCH = 25,
};

#define MIG_SLOTS 7
#define MEMORY_VERSION_2 0x02000028

typedef uintptr_t handle;

struct pci_info {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct memory {
    uint64_t total, free, used;
};

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

struct process {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
};

static bool initialized;

static void drop(json_object **description)
{
    json_object_put(*description);
}

#define SCOPED __attribute__((cleanup(drop)))

/* nullptr for a bad handle, and before nvmlInit. */
static json_object *device_at(json_object *description, handle device)
{
    return initialized && device
               ? json_object_array_get_idx(member(description, "devices"), device - 1)
               : nullptr;
}

static int no_device(void)
{
    return initialized ? INVALID_ARGUMENT : UNINITIALIZED;
}

static int copy_text(const char *text, char *to, unsigned room)
{
    return (unsigned)snprintf(to, room, "%s", text) < room ? SUCCESS : INSUFFICIENT_SIZE;
}

static int device_text(handle device, const char *key, char *to, unsigned room)
{
    SCOPED json_object *description = description_read();
    json_object *found = device_at(description, device);

    return found ? copy_text(text_of(found, key), to, room) : no_device();
}

static int device_number(handle device, const char *key, unsigned *value)
{
    SCOPED json_object *description = description_read();
    json_object *found = device_at(description, device);

    if (!found)
        return no_device();
    if (!member(found, key))
        return NOT_SUPPORTED;
    *value = number_of(found, key);
    return SUCCESS;
}

static int find_device(const char *key, const char *wanted, handle *device)
{
    SCOPED json_object *description = description_read();
    json_object *found;

    for (*device = 1; (found = device_at(description, *device)); ++*device)
        if (text_of(found, key) && strcasecmp(text_of(found, key), wanted) == 0)
            return SUCCESS;
    return initialized ? NOT_FOUND : UNINITIALIZED;
}

static int read_memory(handle device, struct memory_v2 *memory)
{
    SCOPED json_object *description = description_read();
    json_object *found = device_at(description, device);
    int error = found ? reach(description, "memory") : no_device();

    if (error)
        return error;
    if (flag_of(found, "mig_mode"))
        return NO_PERMISSION;

    uint64_t capacity = number_of(member(found, "card"), "capacity");
    memory->total = number_of(found, "total");
    memory->reserved = memory->total - capacity;
    memory->free = card_free(member(found, "card"));
    memory->used = capacity - memory->free;
    return SUCCESS;
}

static int list_processes(handle device, bool graphics, unsigned *count, struct process *processes)
{
    SCOPED json_object *description = description_read();
    json_object *found = device_at(description, device);
    int error = found ? reach(description, "processes") : no_device();
    unsigned room = *count;
    struct card_use use;

    if (error)
        return error;
    card_read(member(found, "card"), &use);
    *count = 0;
    for (const struct card_user *user = use.users; user < use.users + use.count; user++) {
        uint64_t used = flag_of(description, "hides_process_use") ? UINT64_MAX : user->on_card;

        if (user->pid && user->on_card && user->graphics == graphics && (*count)++ < room)
            processes[*count - 1] = (struct process){user->pid, used, UINT32_MAX, UINT32_MAX};
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

/* Declares an entry point, as a header would, and begins its definition. */
#define API(declaration) \
    EXPORT declaration;  \
    declaration

API(int nvmlInit_v2(void))
{
    SCOPED json_object *description = description_read();
    int error = reach(description, "init");

    initialized = !error;
    return error;
}

API(int nvmlShutdown(void))
{
    initialized = false;
    return SUCCESS;
}

API(const char *nvmlErrorString(int result))
{
    switch (result) {
    case NOT_SUPPORTED:
        return "Not Supported";
    case NO_PERMISSION:
        return "Insufficient Permissions";
    case DRIVER_NOT_LOADED:
        return "Driver Not Loaded";
    case GPU_IS_LOST:
        return "GPU is lost";
    case LIBRARY_VERSION_MISMATCH:
        return "Driver/library version mismatch";
    default:
        return "Unknown Error";
    }
}

API(int nvmlSystemGetDriverVersion(char *version, unsigned room))
{
    SCOPED json_object *description = description_read();

    return copy_text(text_of(description, "version"), version, room);
}

API(int nvmlDeviceGetCount_v2(unsigned *count))
{
    SCOPED json_object *description = description_read();

    *count = number_of(description, "cards");
    return initialized ? SUCCESS : UNINITIALIZED;
}

API(int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device))
{
    unsigned count;

    *device = (handle)index + 1;
    return nvmlDeviceGetCount_v2(&count) == SUCCESS && index < count ? SUCCESS : no_device();
}

API(int nvmlDeviceGetHandleByUUID(const char *uuid, handle *device))
{
    return find_device("uuid", uuid, device);
}

API(int nvmlDeviceGetHandleByPciBusId_v2(const char *address, handle *device))
{
    return find_device("pci", address, device);
}

API(int nvmlDeviceGetName(handle device, char *name, unsigned room))
{
    return device_text(device, "name", name, room);
}

API(int nvmlDeviceGetUUID(handle device, char *uuid, unsigned room))
{
    return device_text(device, "uuid", uuid, room);
}

API(int nvmlDeviceGetPciInfo_v3(handle device, struct pci_info *pci))
{
    *pci = (struct pci_info){};

    int error = device_number(device, "domain", &pci->domain);
    if (error)
        return error;
    device_number(device, "bus", &pci->bus);
    device_number(device, "slot", &pci->device);
    snprintf(pci->bus_id, sizeof pci->bus_id, "%08X:%02X:%02X.0", pci->domain, pci->bus,
             pci->device);
    return device_text(device, "pci", pci->legacy_bus_id, sizeof pci->legacy_bus_id);
}

API(int nvmlDeviceGetMinorNumber(handle device, unsigned *minor))
{
    return device_number(device, "minor", minor);
}

API(int nvmlDeviceGetDisplayActive(handle device, unsigned *active))
{
    return device_number(device, "display", active);
}

/* The first version counts reserved memory as used. */
API(int nvmlDeviceGetMemoryInfo(handle device, struct memory *memory))
{
    struct memory_v2 figures;
    int error = read_memory(device, &figures);

    if (!error)
        *memory = (struct memory){figures.total, figures.free, figures.total - figures.free};
    return error;
}

API(int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory_v2 *memory))
{
    return memory->version == MEMORY_VERSION_2 ? read_memory(device, memory)
                                               : ARGUMENT_VERSION_MISMATCH;
}

API(int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending))
{
    device_number(device, "mig_mode", pending);
    return device_number(device, "mig_mode", current);
}

API(int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count))
{
    unsigned mode;

    *count = device_number(device, "mig_mode", &mode) == SUCCESS ? MIG_SLOTS : 0;
    return SUCCESS;
}

API(int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *instance))
{
    char place[32];

    snprintf(place, sizeof place, "%u/%u", (unsigned)device - 1, index);
    return find_device("mig_place", place, instance);
}

API(int nvmlDeviceGetGpuInstanceId(handle device, unsigned *id))
{
    return device_number(device, "gpu_instance", id);
}

API(int nvmlDeviceGetComputeInstanceId(handle device, unsigned *id))
{
    return device_number(device, "compute_instance", id);
}

API(int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count,
                                                struct process *processes))
{
    return list_processes(device, false, count, processes);
}

API(int nvmlDeviceGetGraphicsRunningProcesses_v3(handle device, unsigned *count,
                                                 struct process *processes))
{
    return list_processes(device, true, count, processes);
}
