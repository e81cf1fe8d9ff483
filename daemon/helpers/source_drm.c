#include <stdlib.h>

#include "daemon/helpers/fdinfo.h"
#include "daemon/helpers/sources.h"
#include "daemon/host/files.h"

/* The sum of one card's clients. */
struct card_use {
    uint64_t resident;
    bool partial;
};

static int compare_clients(const void *a, const void *b)
{
    const struct held_client *first = a, *second = b;

    if (first->client.id != second->client.id)
        return first->client.id < second->client.id ? -1 : 1;
    return (first->pid > second->pid) - (first->pid < second->pid);
}

static void scan_clients(struct round *round)
{
    static struct fdinfo_scanner scanner = {.key = DRM_CLIENT_KEY};
    struct fdinfo_scan scan = fdinfo_scan(&scanner, round->root, round->arena);

    EACH (descriptor, scan.descriptors) {
        struct held_client held = {.pid = descriptor->pid};
        if (drm_client_parse(descriptor->fdinfo, &held.client))
            *ARENA_APPEND(round->arena, round->clients) = held;
    }
    if (round->clients.items)
        qsort(round->clients.items, round->clients.count, sizeof(*round->clients.items),
              compare_clients);
    round->partial = scan.partial;
    round->scanned = true;
}

/*
 * Each of a card's clients once, though a fork or a dup shows it several times. It goes to the
 * process that `kfd` already charges for the same memory, or else to the one with the lowest pid.
 */
static client_list distinct_clients(struct round *round, const char *pci, const struct sample *kfd)
{
    client_list distinct = {};

    if (!round->scanned)
        scan_clients(round);
    EACH (held, round->clients) {
        if (!same_text(held->client.pci, pci))
            continue;

        struct held_client *last = distinct.count ? &distinct.items[distinct.count - 1] : nullptr;
        if (!last || last->client.id != held->client.id)
            *ARENA_APPEND(round->arena, distinct) = *held;
        else if (!sample_find_process(kfd, last->pid) && sample_find_process(kfd, held->pid))
            *last = *held;
    }
    return distinct;
}

/* A buffer that clients share is charged to none of them, lest it be charged twice. */
static struct card_use note_clients(struct round *round, const struct sample_target *target,
                                    struct sample *sample)
{
    client_list clients = distinct_clients(round, target->pci, sample);
    bool in_host = same_text(target->source, "host");
    struct card_use use = {.partial = round->partial};
    struct sample sums = {};

    EACH (held, clients) {
        const struct process_use *earlier = sample_find_process(&sums, held->pid);
        struct drm_memory memory = in_host ? held->client.anywhere : held->client.on_card;
        uint64_t resident = value_or(memory.resident, 0);
        uint64_t own = sub_capped(resident, memory.shared);

        sample_note_use(&sums, held->pid, add_capped(own, earlier ? earlier->used : 0),
                        round->arena);
        use.resident = add_capped(use.resident, resident);
        use.partial |= !memory.resident.known;
        sample->computing |= held->client.computing;
    }
    EACH (process, sums.processes)
        sample_note_use(sample, process->pid, process->used, round->arena);
    return use;
}

static void list_kfd(struct round *round)
{
    round->kfd_gpus = kfd_read_gpus(round->root, round->arena);
    round->kfd_pids =
        file_names(path_of("%s" KFD_DIRECTORY "/proc", round->root).text, "[0-9]*", round->arena);
    round->kfd_listed = true;
}

/* Anyone may read KFD's figures, whoever the process belongs to. */
static void note_kfd_processes(struct round *round, const char *pci, struct sample *sample)
{
    if (!round->kfd_listed)
        list_kfd(round);

    const struct kfd_gpu *gpu = kfd_find_gpu(round->kfd_gpus, pci);
    if (!gpu)
        return;
    EACH (pid, round->kfd_pids) {
        struct path file = path_of("%s" KFD_DIRECTORY "/proc/%s/vram_%ju", round->root, *pid,
                                   (uintmax_t)gpu->gpu_id);
        uint64_t used = value_or(file_number(file.text), 0);
        sample_note_use(sample, text_number(*pid).value, used, round->arena);
        sample->computing |= used > 0;
    }
}

/* The address becomes part of a path, in a process that may be privileged. */
static bool check_card(const struct sample_target *target, struct fault *fault)
{
    const char *pci = target->pci;

    if (target->partition)
        return fail(fault, FAULT_INVALID_PARAMETER, "the kernel measures only the whole card");
    if (!pci || pci[strspn(pci, "0123456789abcdef:.")] || strchr(pci, ':') == strrchr(pci, ':'))
        return fail(fault, FAULT_INVALID_PARAMETER, "the card's full PCI address is not known");
    return true;
}

static bool read_vram(const struct round *round, const char *pci, const char *figure,
                      uint64_t *bytes, struct fault *fault)
{
    struct path file = path_of("%s" PCI_DEVICES "/%s/mem_info_vram_%s", round->root, pci, figure);
    maybe_u64 number = file_number(file.text);

    *bytes = number.value;
    return number.known || fail(fault, FAULT_SYSTEM_FAILURE, "%s gives no number", file.text);
}

bool read_amdgpu(struct round *round, const struct sample_target *target, struct sample *sample,
                 struct fault *fault)
{
    uint64_t total, before, after;

    if (!check_card(target, fault) || !read_vram(round, target->pci, "total", &total, fault) ||
        !read_vram(round, target->pci, "used", &before, fault))
        return false;
    note_kfd_processes(round, target->pci, sample);
    note_clients(round, target, sample);
    if (!read_vram(round, target->pci, "used", &after, fault))
        return false;
    sample->free = known(sub_capped(total, max_u64(before, after)));
    return true;
}

bool read_fdinfo(struct round *round, const struct sample_target *target, struct sample *sample,
                 struct fault *fault)
{
    if (!check_card(target, fault))
        return false;

    struct card_use use = note_clients(round, target, sample);
    sample->free = known(sub_capped(target->size, use.resident));
    if (use.partial)
        sample->source = FDINFO_PARTIAL;
    return true;
}
