#include "daemon/devices/vendor.h"

/* clang-format off */
static const struct vendor vendors[] = {
    {
        .id = VENDOR_NVIDIA, .brand = "NVIDIA",
        .remedy = "install NVIDIA's OpenCL library, or if libnvidia-opencl.so.1 is there, "
                  "register it: echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd",
        .kernel_driver = "nvidia",
        .remedy_without_it = "install NVIDIA's kernel driver and its OpenCL library",
    },
    {
        .id = VENDOR_AMD, .brand = "AMD",
        .remedy = "install ROCm's OpenCL runtime, or Mesa's with RUSTICL_ENABLE=radeonsi, and let "
                  "gpumemd's user open /dev/kfd and /dev/dri/renderD*",
    },
    {
        .id = VENDOR_INTEL, .brand = "Intel",
        .remedy = "install Intel's compute runtime (intel-opencl-icd), and let gpumemd's user open "
                  "/dev/dri/renderD*",
    },
};
/* clang-format on */

const struct vendor *vendor_of(uint64_t id)
{
    static const struct vendor unknown;

    for (size_t i = 0; i < COUNT_OF(vendors); i++)
        if (vendors[i].id == id)
            return &vendors[i];
    return &unknown;
}
