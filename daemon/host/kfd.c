#include "daemon/host/kfd.h"

#include "daemon/host/files.h"

static struct pci_address read_address(const char *node)
{
    struct file_text properties;

    file_read(path_of("%s/properties", node).text, &properties);

    /* Old kernels give no domain. The location is the bus, then five bits of device. */
    uint64_t domain = value_or(text_field_number(properties.text, "domain"), 0);
    unsigned location = (unsigned)value_or(text_field_number(properties.text, "location_id"), 0);
    return (struct pci_address){known(domain), location >> 8, location >> 3 & 0x1f, location & 7};
}

kfd_gpu_list kfd_read_gpus(const char *root, struct arena *arena)
{
    kfd_gpu_list gpus = {};
    struct path nodes = path_of("%s" KFD_DIRECTORY "/topology/nodes", root);
    string_list names = file_names(nodes.text, "[0-9]*", arena);

    EACH (name, names) {
        struct path node = path_of("%s/%s", nodes.text, *name);
        uint64_t gpu_id = value_or(file_number(path_of("%s/gpu_id", node.text).text), 0);
        if (gpu_id == 0) /* a CPU */
            continue;

        struct kfd_gpu *gpu = ARENA_APPEND(arena, gpus);
        gpu->gpu_id = gpu_id;
        pci_address_print(read_address(node.text), gpu->pci);
    }
    return gpus;
}

const struct kfd_gpu *kfd_find_gpu(kfd_gpu_list gpus, const char *pci)
{
    EACH (gpu, gpus)
        if (same_text(gpu->pci, pci))
            return gpu;
    return nullptr;
}
