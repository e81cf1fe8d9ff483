#include "daemon/host/inventory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/files.h"
#include "daemon/host/kfd.h"
#include "proto/text.h"

#define PCI_CLASS_DISPLAY 0x03
#define PCI_CLASS_ACCELERATOR 0x12
#define OVERCOMMIT_NEVER 2
#define BOOT_ID "/proc/sys/kernel/random/boot_id"

static maybe_u64 attribute(const char *directory, const char *name)
{
    return file_number(path_of("%s/%s", directory, name).text);
}

bool pci_class_is_gpu(uint64_t class_code)
{
    uint64_t base_class = class_code >> 16;

    return base_class == PCI_CLASS_DISPLAY || base_class == PCI_CLASS_ACCELERATOR;
}

static const char *kernel_driver(const char *directory, struct arena *arena)
{
    char target[PATH_MAX] = "";

    if (readlink(path_of("%s/driver", directory).text, target, sizeof(target) - 1) < 0)
        return nullptr;
    return arena_strdup(arena, text_clean(basename(target)));
}

/* Reading a connector's status gives what the kernel last saw, and probes nothing. */
static bool has_monitor(const char *device, struct arena *arena)
{
    string_list connectors = file_names(device, "card*-*", arena);

    EACH (connector, connectors) {
        struct file_text status;
        file_read(path_of("%s/%s/status", device, *connector).text, &status);
        if (same_text(text_trim(status.text), "connected") && !strstr(*connector, "Writeback"))
            return true;
    }
    return false;
}

static bool drives_display(const char *drm, struct arena *arena)
{
    string_list devices = file_names(drm, "card[0-9]*", arena);

    EACH (device, devices)
        if (has_monitor(path_of("%s/%s", drm, *device).text, arena))
            return true;
    return false;
}

static string_list render_nodes(const char *root, const char *drm, struct arena *arena)
{
    string_list nodes = file_names(drm, "renderD[0-9]*", arena);

    EACH (node, nodes)
        *node = arena_printf(arena, "%s/dev/dri/%s", root, *node);
    return nodes;
}

static struct host_gpu read_gpu(const char *root, const char *directory, struct arena *arena)
{
    struct path drm = path_of("%s/drm", directory);
    struct stat status;
    struct host_gpu gpu = {
        .vendor_id = value_or(attribute(directory, "vendor"), 0),
        .kernel_driver = kernel_driver(directory, arena),
        /* sysfs numbers its folders as it makes them, and uses no number again. */
        .plug = stat(directory, &status) == 0 ? known(status.st_ino % WIRE_INT_MAX) : UNKNOWN,
        .vram_size = attribute(directory, "mem_info_vram_total"),
        .gtt_size = attribute(directory, "mem_info_gtt_total"),
        .drives_display = drives_display(drm.text, arena),
    };

    /* NVIDIA's driver computes through nodes of its own, which NVML names. */
    if (!same_text(gpu.kernel_driver, "nvidia"))
        gpu.nodes = render_nodes(root, drm.text, arena);
    return gpu;
}

static struct file_text read_meminfo(const char *root)
{
    struct file_text meminfo;

    file_read(path_of("%s/proc/meminfo", root).text, &meminfo);
    return meminfo;
}

/* Natural order would put bus 0a after bus 10. A longer address has a higher domain. */
static int compare_addresses(const void *a, const void *b)
{
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    int longer = (int)strlen(first) - (int)strlen(second);

    return longer ? longer : strcmp(first, second);
}

struct host host_read(const char *root, struct arena *arena)
{
    struct host host = {.memory_size = text_field_number(read_meminfo(root).text, "MemTotal")};
    kfd_gpu_list kfd = kfd_read_gpus(root, arena);
    string_list addresses = file_names(path_of("%s" PCI_DEVICES, root).text, "*:*", arena);

    if (addresses.items)
        qsort(addresses.items, addresses.count, sizeof(*addresses.items), compare_addresses);
    EACH (address, addresses) {
        struct path directory = path_of("%s" PCI_DEVICES "/%s", root, *address);
        if (!pci_class_is_gpu(value_or(attribute(directory.text, "class"), 0)))
            continue;

        const struct kfd_gpu *node = kfd_find_gpu(kfd, *address);
        struct host_gpu gpu = read_gpu(root, directory.text, arena);
        gpu.pci = *address;
        gpu.kfd_rank = node ? known((uint64_t)(node - kfd.items)) : UNKNOWN;
        *ARENA_APPEND(arena, host.gpus) = gpu;
    }
    return host;
}

const char *host_boot_id(const char *root, struct arena *arena)
{
    struct file_text id;

    if (!file_read(path_of("%s" BOOT_ID, root).text, &id))
        file_read(BOOT_ID, &id);
    return arena_strdup(arena, text_clean(text_trim(id.text)));
}

maybe_u64 host_memory_available(const char *root)
{
    struct file_text meminfo = read_meminfo(root);
    maybe_u64 available = text_field_number(meminfo.text, "MemAvailable");
    maybe_u64 mode = file_number(path_of("%s/proc/sys/vm/overcommit_memory", root).text);

    if (!available.known || value_or(mode, 0) != OVERCOMMIT_NEVER)
        return available;

    uint64_t limit = value_or(text_field_number(meminfo.text, "CommitLimit"), UINT64_MAX);
    uint64_t committed = value_or(text_field_number(meminfo.text, "Committed_AS"), 0);
    return known(min_u64(available.value, sub_capped(limit, committed)));
}

uint64_t host_memory_swapped(const char *root, uint64_t pid)
{
    struct file_text status;

    file_read(path_of("%s/proc/%" PRIu64 "/status", root, pid).text, &status);
    return value_or(text_field_number(status.text, "VmSwap"), 0);
}
