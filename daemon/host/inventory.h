/* What the kernel says about the machine. `root` is what /sys, /proc and /dev stand under. */
#pragma once

#include "daemon/base/memory.h"
#include "daemon/devices/observations.h"

/* Reads nothing that wakes a sleeping GPU. Device files are given with `root` before them. */
struct host host_read(const char *root, struct arena *arena);

/* The kernel's id for this boot. Never nullptr. */
const char *host_boot_id(const char *root, struct arena *arena);

/* Display controllers and processing accelerators. */
bool pci_class_is_gpu(uint64_t class_code);

/* MemAvailable, or less if the machine's commit limit is strict. */
maybe_u64 host_memory_available(const char *root);

/* How much of a process's own memory lies in swap. */
uint64_t host_memory_swapped(const char *root, uint64_t pid);
