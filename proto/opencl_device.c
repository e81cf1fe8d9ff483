#include "proto/opencl_device.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/opencl_query.h"
#include "proto/pci_address.h"

/* Vendors' queries that the Khronos headers lack. */
#define DEVICE_PCI_BUS_NV 0x4008
#define DEVICE_PCI_SLOT_NV 0x4009
#define DEVICE_PCI_DOMAIN_NV 0x400A
#define DEVICE_TOPOLOGY_AMD 0x4037
#define TOPOLOGY_PCIE_AMD 1

struct amd_topology {
    cl_uint type;
    uint8_t unused[17];
    uint8_t bus, device, function;
};

/* A device and its extensions: to another driver, a vendor's query may mean something else. */
struct queried_device {
    cl_device_id device;
    const char *extensions;
};

static bool read_fact(struct queried_device queried, const char *extension, cl_device_info fact,
                      void *value, size_t size)
{
    return opencl_offers(queried.extensions, extension) &&
           opencl_device_value(queried.device, fact, value, size) == CL_SUCCESS;
}

/*
 * What drivers give for lack of a UUID: all ones; "mesa" and the release, from llvmpipe; or the
 * four parts of the PCI address, from radeonsi, a form that takes in all zeros too.
 */
static bool is_placeholder(const uint8_t uuid[CL_UUID_SIZE_KHR])
{
    uint32_t words[4];

    memcpy(words, uuid, sizeof(words));
    return (words[0] & words[1] & words[2] & words[3]) == UINT32_MAX ||
           memcmp(uuid, "mesa", 4) == 0 ||
           (words[0] <= 0xffff && words[1] <= 0xff && words[2] <= 0x1f && words[3] <= 7);
}

static void read_uuid(struct queried_device queried, char *text)
{
    uint8_t uuid[CL_UUID_SIZE_KHR] = {};

    if (read_fact(queried, "cl_khr_device_uuid", CL_DEVICE_UUID_KHR, uuid, sizeof(uuid)) &&
        !is_placeholder(uuid))
        uuid_print(uuid, text);
}

/* These three give the zero address if the device does not have the query. */
static struct pci_address khronos_address(struct queried_device queried)
{
    cl_device_pci_bus_info_khr bus = {};

    if (!read_fact(queried, "cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR, &bus, sizeof(bus)))
        return (struct pci_address){};
    return (struct pci_address){known(bus.pci_domain), bus.pci_bus, bus.pci_device,
                                bus.pci_function};
}

static struct pci_address amd_address(struct queried_device queried)
{
    struct amd_topology place = {};

    if (!read_fact(queried, AMD_QUERIES, DEVICE_TOPOLOGY_AMD, &place, sizeof(place)) ||
        place.type != TOPOLOGY_PCIE_AMD)
        return (struct pci_address){};
    return (struct pci_address){UNKNOWN, place.bus, place.device, place.function};
}

static struct pci_address nvidia_address(struct queried_device queried)
{
    cl_uint bus = 0, slot = 0, domain = 0;

    if (!read_fact(queried, NVIDIA_QUERIES, DEVICE_PCI_BUS_NV, &bus, sizeof(bus)) ||
        !read_fact(queried, NVIDIA_QUERIES, DEVICE_PCI_SLOT_NV, &slot, sizeof(slot)))
        return (struct pci_address){};

    bool has_domain =
        read_fact(queried, NVIDIA_QUERIES, DEVICE_PCI_DOMAIN_NV, &domain, sizeof(domain));
    return (struct pci_address){has_domain ? known(domain) : UNKNOWN, bus, slot >> 3, slot & 7};
}

static void read_pci(struct queried_device queried, char text[PCI_TEXT_SIZE])
{
    pci_address_print(khronos_address(queried), text);
    if (!text[0])
        pci_address_print(nvidia_address(queried), text);
    if (!text[0])
        pci_address_print(amd_address(queried), text);
}

/* AMD names a device after its chip, such as gfx1031, and the product in another query. */
static void prefer_board_name(struct queried_device queried, struct opencl_identity *identity)
{
    static const char unlisted[] = "Device "; /* and the PCI id of a board that it does not know */
    char board[sizeof(identity->name)];

    if (opencl_offers(queried.extensions, AMD_QUERIES) &&
        !opencl_device_text(queried.device, CL_DEVICE_BOARD_NAME_AMD, board, sizeof(board)) &&
        board[0] && !starts_with(board, unlisted))
        memcpy(identity->name, board, sizeof(board));
}

static cl_device_id root_of(cl_device_id device)
{
    cl_device_id parent = nullptr;

    /* Drivers older than OpenCL 1.2 refuse the query, and have no sub-devices. */
    if (opencl_device_value(device, CL_DEVICE_PARENT_DEVICE, &parent, sizeof(cl_device_id)) ||
        !parent || parent == device)
        return device;
    return root_of(parent);
}

static cl_platform_id platform_of(cl_device_id device)
{
    cl_platform_id platform = nullptr;

    return opencl_device_value(device, CL_DEVICE_PLATFORM, &platform, sizeof(cl_platform_id))
               ? nullptr
               : platform;
}

bool opencl_identify(cl_device_id device, struct opencl_identity *identity)
{
    *identity = (struct opencl_identity){};
    device = root_of(device);

    cl_platform_id platform = platform_of(device);
    if (!platform ||
        opencl_platform_name(platform, identity->platform, sizeof(identity->platform)) ||
        opencl_device_text(device, CL_DEVICE_NAME, identity->name, sizeof(identity->name)))
        return false;

    /* Without the extensions, the key would differ from the one that others compute. */
    char *extensions = opencl_extensions(device);
    if (!extensions)
        return false;

    struct queried_device queried = {device, extensions};
    prefer_board_name(queried, identity);
    read_uuid(queried, identity->uuid);
    read_pci(queried, identity->pci);
    free(extensions);

    const char *key = identity->uuid[0] ? identity->uuid : identity->pci;
    snprintf(identity->key, sizeof(identity->key), "%s", key[0] ? key : identity->name);
    return true;
}

size_t opencl_twins_before(cl_device_id device, const struct opencl_identity *identity)
{
    cl_device_id root = root_of(device);
    cl_platform_id platform = platform_of(root);
    opencl_device_list devices = {};
    size_t twins = 0;

    if (platform)
        opencl_list_devices(platform, &devices);
    for (size_t i = 0; i < devices.count && devices.items[i] != root; i++) {
        struct opencl_identity other;
        twins += opencl_identify(devices.items[i], &other) && same_text(other.key, identity->key);
    }
    free(devices.items);
    return twins;
}
