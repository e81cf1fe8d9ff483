/* What is known about each maker of GPUs. */
#pragma once

#include "proto/basics.h"

#define VENDOR_AMD 0x1002
#define VENDOR_INTEL 0x8086
#define VENDOR_NVIDIA 0x10de

struct vendor {
    uint64_t id; /* on the PCI bus */
    const char *brand;
    /* What an admin should do about a GPU that no OpenCL driver shows. */
    const char *remedy;
    /* If its OpenCL needs a kernel driver that distributions do not bind by default. */
    const char *kernel_driver;
    const char *remedy_without_it;
};

/* Never nullptr: an unknown vendor's texts are. */
const struct vendor *vendor_of(uint64_t id);
