#include "daemon/devices/table.h"

#include <stdlib.h>
#include <strings.h>

#include "daemon/devices/diagnosis.h"
#include "daemon/devices/history.h"
#include "daemon/devices/identity.h"
#include "daemon/devices/limits.h"

const char *source_name(enum source source)
{
    static const char *const names[] = {
        [SOURCE_LEDGER] = "ledger", [SOURCE_HOST] = "host",     [SOURCE_NVML] = "nvml",
        [SOURCE_AMDGPU] = "amdgpu", [SOURCE_FDINFO] = "fdinfo",
    };
    return names[source];
}

void table_add_problem(struct table *table, const char *source, const char *message)
{
    *ARENA_APPEND(&table->arena, table->problems) = (struct problem){source, message};
}

static void learn_from_view(struct card *card, const struct view *view)
{
    const struct sighting *seen = view->seen;

    card->size =
        max_u64(card->size, max_u64(seen->figures.global_mem_size, view->unlocked.global_mem_size));
    card->unified_memory |= seen->unified_memory;
    card->drives_display |= seen->drives_display;
    if (view_is_cuda(view)) {
        card->source = SOURCE_NVML;
        card->physical_size = seen->physical_size;
        card->nodes = seen->nodes;
    }
}

static void learn_from_kernel(struct card *card, const struct host_gpu *gpu)
{
    card->drives_display |= gpu->drives_display;
    card->gtt_size = gpu->gtt_size;
    if (card->source == SOURCE_NVML)
        return;
    card->nodes = gpu->nodes;
    /* sysfs speaks of the whole card, never of a slice. */
    if (card->partition)
        return;
    card->physical_size = gpu->vram_size;
    if (gpu->vram_size.known)
        card->source = SOURCE_AMDGPU;
    else if (same_text(gpu->kernel_driver, "i915") || same_text(gpu->kernel_driver, "xe"))
        card->source = SOURCE_FDINFO;
}

/* NVML is there but did not answer, which is not the same as a card that nothing measures. */
static bool nvml_is_silent(survey_list surveys)
{
    EACH (survey, surveys)
        if ((*survey)->is_nvml && ((*survey)->pending || (*survey)->problems.count > 0))
            return true;
    return false;
}

/* amdgpu serves an APU from host memory only where that offers more than the carve-out. */
static bool lives_in_carve_out(const struct card *card)
{
    return card->source == SOURCE_AMDGPU && card->size <= card->physical_size.value &&
           value_or(card->gtt_size, UINT64_MAX) <= card->physical_size.value;
}

static void describe_card(struct card *card, const struct table_inputs *inputs)
{
    EACH (view, card->views) {
        learn_from_view(card, view);
        view->memo = history_find(inputs->history, card, view);
    }
    EACH (gpu, inputs->host->gpus)
        if (same_text(gpu->pci, card->pci))
            learn_from_kernel(card, gpu);
    if (same_text(card->views.items[0].family->name, "nvidia") && nvml_is_silent(inputs->surveys))
        card->source = SOURCE_NVML;
    if (card->unified_memory || card_is_cpu(card)) {
        /* An APU's carve-out is not part of the host's memory, and can be the larger. */
        uint64_t most = max_u64(value_or(inputs->host->memory_size, UINT64_MAX),
                                value_or(card->physical_size, 0));

        card->unified_memory = true;
        card->size = min_u64(card->size, most);
        if (!lives_in_carve_out(card))
            card->source = SOURCE_HOST;
    }
}

struct table *table_build(const struct table_inputs *inputs)
{
    struct table *table = xcalloc(1, sizeof(*table));

    table->rulebook.config = inputs->config;
    table->complete = true;
    EACH (survey, inputs->surveys)
        table->complete &= !(*survey)->pending;
    identity_make_cards(table, views_collect(inputs->surveys, inputs->host, &table->arena),
                        inputs->config);
    EACH (card, table->cards) {
        describe_card(card, inputs);
        policy_apply(card, &table->rulebook, inputs->host, &table->arena);
        card->heap_size = limits_card_heap(card);
    }
    diagnose(table, inputs);
    return table;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    rulebook_clear(&table->rulebook);
    arena_free(&table->arena);
    free(table);
}

/* NVIDIA's tools put a tag before a UUID, and eight digits in a PCI domain. */
const char *plain_device_name(const char *name)
{
    if (strncasecmp(name, "GPU-", 4) == 0 || strncasecmp(name, "MIG-", 4) == 0)
        return name + 4;
    return strncmp(name, "0000", 4) == 0 && strcspn(name, ":") == 8 && name[8] ? name + 4 : name;
}

static bool answers_to(const struct card *card, const char *name)
{
    EACH (alias, card->aliases)
        if (strcasecmp(*alias, name) == 0)
            return true;
    if (card->uuid && strcasecmp(card->uuid, name) == 0)
        return true;

    /* lspci leaves the domain out. */
    const char *after_domain = card->pci ? strchr(card->pci, ':') : NULL;
    return after_domain &&
           (strcasecmp(card->pci, name) == 0 || strcasecmp(after_domain + 1, name) == 0);
}

struct card *table_find(const struct table *table, const char *name)
{
    const char *plain = plain_device_name(name);
    struct card *found = NULL;

    EACH (card, table->cards)
        if (same_text(card->id, name))
            return card;
    EACH (card, table->cards)
        if (strcasecmp(card->id, name) == 0 || (plain != name && strcasecmp(card->id, plain) == 0))
            return card;
    EACH (card, table->cards)
        if (answers_to(card, plain)) {
            if (found)
                return NULL; /* such as the address of several partitions */
            found = card;
        }
    return found;
}
