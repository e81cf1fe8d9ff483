#include <ctype.h>
#include <unistd.h>

#include "daemon/devices/vendor.h"
#include "daemon/helpers/nvml.h"
#include "daemon/helpers/probe/probe.h"
#include "daemon/host/files.h"
#include "proto/pci_address.h"
#include "proto/text.h"
#include "proto/uuid.h"

#define CUDA_ALIGNMENT 256

struct nvidia_probe {
    struct arena arena;
    char version[NVML_TEXT_SIZE];
    uint64_t reported; /* how many devices, so far */
};

/* What a card shares with its MIG instances. */
struct nvidia_card {
    nvml_device handle;
    char pci[PCI_TEXT_SIZE];
    maybe_u64 minor;
};

/* Takes off "GPU-" or "MIG-". Old drivers name an instance by its parent's UUID and two numbers. */
static const char *bare_uuid(char *text)
{
    char *uuid = text + strlen("GPU-");

    for (char *at = uuid; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return strlen(uuid) == UUID_LENGTH && strspn(uuid, "0123456789abcdef-") == UUID_LENGTH &&
                   strspn(uuid, "0-") < UUID_LENGTH
               ? uuid
               : nullptr;
}

/* Releases before 510 do not tell what they reserve. */
static uint64_t reserved_memory(nvml_device device)
{
    struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};

    return NVML(memory_v2, device, &memory) == NVML_SUCCESS ? memory.reserved : 0;
}

static string_list card_nodes(const struct nvidia_card *card, struct arena *arena)
{
    string_list nodes = {};

    if (card->minor.known)
        *ARENA_APPEND(arena, nodes) =
            arena_printf(arena, "/dev/nvidia%ju", (uintmax_t)card->minor.value);
    *ARENA_APPEND(arena, nodes) = "/dev/nvidiactl";
    return nodes;
}

/* The driver's file for a capability names the node that guards it, which may not exist yet. */
static void add_capability(string_list *nodes, const char *capability, struct arena *arena)
{
    struct file_text contents;

    file_read(path_of("%s/access", capability).text, &contents);

    maybe_u64 minor = text_field_number(contents.text, "DeviceFileMinor");
    char *node = arena_printf(arena, "/dev/nvidia-caps/nvidia-cap%ju", (uintmax_t)minor.value);
    if (minor.known && access(node, F_OK) == 0)
        *ARENA_APPEND(arena, *nodes) = node;
}

static string_list instance_nodes(const struct nvidia_card *card, nvml_device device,
                                  unsigned gpu_instance, struct arena *arena)
{
    string_list nodes = card_nodes(card, arena);
    unsigned compute_instance;

    if (!card->minor.known || NVML(compute_instance, device, &compute_instance))
        return nodes;

    struct path instance = path_of("/proc/driver/nvidia/capabilities/gpu%ju/mig/gi%u",
                                   (uintmax_t)card->minor.value, gpu_instance);
    add_capability(&nodes, instance.text, arena);
    add_capability(&nodes, path_of("%s/ci%u", instance.text, compute_instance).text, arena);
    return nodes;
}

static bool drives_display(nvml_device device)
{
    unsigned active = 0;

    return NVML(display_active, device, &active) == NVML_SUCCESS && active;
}

/* `device` is the card itself, or one of its instances. */
static bool probe_device(struct nvidia_probe *probe, const struct nvidia_card *card,
                         nvml_device device, struct fault *fault)
{
    char name[NVML_TEXT_SIZE + 1] = "", uuid_text[NVML_TEXT_SIZE + 1] = "";
    struct nvml_memory memory = {};
    bool partition = device != card->handle;
    unsigned gpu_instance = 0;

    if (!nvml_check(NVML(name, device, name, NVML_TEXT_SIZE), "reading its name", fault) ||
        !nvml_check(NVML(uuid, device, uuid_text, NVML_TEXT_SIZE), "reading its UUID", fault) ||
        !nvml_check(NVML(memory, device, &memory), "reading its memory size", fault))
        return false;
    /* The compute instances of one GPU instance share its memory, and each reports all of it. */
    if (partition &&
        !nvml_check(NVML(gpu_instance, device, &gpu_instance), "reading its GPU instance", fault))
        return false;

    const char *clean_name = text_clean(text_trim(name));
    const char *uuid = bare_uuid(uuid_text);
    const char *pci = unless_empty(card->pci);
    uint64_t usable = sub_capped(memory.total, reserved_memory(device));
    report_device(&(struct probed_device){
        .platform = PLATFORM_CUDA,
        .name = clean_name,
        .vendor = "NVIDIA Corporation",
        .vendor_id = VENDOR_NVIDIA,
        .version = probe->version,
        .type = "gpu",
        .key = uuid ? uuid : (pci ? pci : clean_name),
        .ordinal = probe->reported++,
        .uuid = uuid,
        .pci = pci,
        .figures = {usable, usable, 64},
        .alignment = CUDA_ALIGNMENT,
        .partition = partition,
        .physical_size = known(memory.total),
        .drives_display = !partition && drives_display(device),
        .nodes = partition ? instance_nodes(card, device, gpu_instance, &probe->arena)
                           : card_nodes(card, &probe->arena),
        .gpu_instance =
            partition ? arena_printf(&probe->arena, "%s/gi%u", card->pci, gpu_instance) : nullptr,
    });
    return true;
}

/* One instance that fails does not hide the others. */
static bool probe_instances(struct nvidia_probe *probe, const struct nvidia_card *card,
                            struct fault *fault)
{
    unsigned slots = 0;
    bool all_read = nvml_check(NVML(mig_slots, card->handle, &slots), "counting instances", fault);

    for (unsigned slot = 0; slot < slots; slot++) {
        nvml_device instance = nullptr;
        int result = NVML(mig_by_index, card->handle, slot, &instance);
        if (result != NVML_NOT_FOUND)
            all_read &= nvml_check(result, "opening a MIG instance", fault) &&
                        probe_device(probe, card, instance, fault);
    }
    return all_read;
}

static bool probe_card(struct nvidia_probe *probe, unsigned index, struct fault *fault)
{
    struct nvidia_card card = {};
    struct nvml_pci pci;
    unsigned minor, mig_on = 0, mig_pending;

    if (!nvml_check(NVML(by_index, index, &card.handle), "opening it", fault))
        return false;
    if (NVML(pci, card.handle, &pci) == NVML_SUCCESS)
        pci_address_print((struct pci_address){known(pci.domain), pci.bus, pci.device, 0},
                          card.pci);
    if (NVML(minor_number, card.handle, &minor) == NVML_SUCCESS)
        card.minor = known(minor);
    if (NVML(mig_mode, card.handle, &mig_on, &mig_pending) == NVML_SUCCESS && mig_on)
        return probe_instances(probe, &card, fault);
    return probe_device(probe, &card, card.handle, fault);
}

void probe_nvml(void)
{
    struct nvidia_probe probe = {};
    struct fault fault;
    unsigned count = 0;
    int started = nvml_start();

    if (started == NVML_LIBRARY_NOT_FOUND || started == NVML_DRIVER_NOT_LOADED)
        return;
    if (!nvml_check(started, "starting NVML", &fault) ||
        !nvml_check(NVML(driver_version, probe.version, NVML_TEXT_SIZE - 1),
                    "reading the driver's version", &fault) ||
        !nvml_check(NVML(count, &count), "counting the cards", &fault)) {
        report_problem(&fault);
        return;
    }
    text_clean(probe.version);
    for (unsigned index = 0; index < count; index++)
        if (!probe_card(&probe, index, &fault)) {
            fail(&fault, fault.kind, "card %u: %s", index, fault.message);
            report_problem(&fault);
        }
    arena_free(&probe.arena);
}
