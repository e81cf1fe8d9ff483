/* The GPUs that KFD, AMD's compute interface in the kernel, knows. */
#pragma once

#include "daemon/base/memory.h"
#include "proto/pci_address.h"

#define KFD_DIRECTORY "/sys/class/kfd/kfd"

struct kfd_gpu {
    uint64_t gpu_id;
    char pci[PCI_TEXT_SIZE];
};

typedef LIST_OF(struct kfd_gpu) kfd_gpu_list;

/* In the order of KFD's nodes. */
kfd_gpu_list kfd_read_gpus(const char *root, struct arena *arena);

/* The first GPU at that address, or nullptr. */
const struct kfd_gpu *kfd_find_gpu(kfd_gpu_list gpus, const char *pci);
