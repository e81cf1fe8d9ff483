#include "daemon/devices/history.h"

#include "daemon/devices/views.h"
#include "proto/units.h"

#define THIS struct driver_version
static CODEC_TYPE(driver_version_type, FIELD(version), RECORD(untouched, figures_type),
                  RECORD(unlocked, figures_type));
#undef THIS

#define THIS struct driver_record
CODEC_TYPE(driver_record_type, FIELD(format), FIELD(device), FIELD(name), FIELD(platform),
           FIELD(family), OPTIONAL(install), RECORD(current, driver_version_type),
           OPTIONAL_RECORD(previous, driver_version_type), OPTIONAL_RECORD(proof, proof_type),
           OPTIONAL(pci), OPTIONAL(boot), OPTIONAL(plug));
#undef THIS

static bool same_driver(const struct driver_record *record, const char *platform,
                        const char *family)
{
    return same_text(record->platform, platform) && same_text(record->family, family);
}

static bool is_about_version_of(const struct driver_record *record, const struct driver_view *view)
{
    return same_driver(record, view->seen->platform, view->family->name) &&
           same_text(record->current.version, view->seen->version);
}

static bool is_still_installed(const struct driver_record *record, const struct device *device)
{
    EACH (view, device->views)
        if (is_about_version_of(record, view))
            return true;
    return false;
}

static const struct driver_record *find_under(const struct history *history, const char *id,
                                              const struct device *device,
                                              const struct driver_view *view)
{
    const struct driver_record *replaced = nullptr;

    EACH (record, history->records) {
        if (!same_text((*record)->device, id) ||
            !same_driver(*record, view->seen->platform, view->family->name))
            continue;
        if (is_about_version_of(*record, view))
            return *record;
        if (!replaced && !is_still_installed(*record, device))
            replaced = *record;
    }
    return replaced;
}

const struct driver_record *history_find(const struct history *history, const struct device *device,
                                         const struct driver_view *view)
{
    const struct driver_record *record = find_under(history, device->id, device, view);

    EACH (alias, device->aliases)
        if (!record)
            record = find_under(history, *alias, device, view);
    return record;
}

static struct driver_record *find_place(const struct history *history,
                                        const struct driver_record *record)
{
    EACH (other, history->records)
        if (same_text((*other)->device, record->device) &&
            same_driver(*other, record->platform, record->family) &&
            (*other)->install.value == record->install.value)
            return *other;
    return nullptr;
}

static void *duplicate(struct arena *arena, const void *record, size_t size)
{
    return record ? memcpy(arena_calloc(arena, 1, size), record, size) : nullptr;
}

const struct driver_record *history_put(struct history *history, const struct driver_record *record)
{
    struct arena *arena = &history->arena;
    struct driver_record *place = find_place(history, record);
    struct driver_version *previous = duplicate(arena, record->previous, sizeof(*previous));
    struct driver_record copy = {
        .format = DRIVER_RECORD_FORMAT,
        .device = arena_strdup(arena, record->device),
        .name = arena_strdup(arena, record->name),
        .platform = arena_strdup(arena, record->platform),
        .family = arena_strdup(arena, record->family),
        .install = record->install,
        .current = record->current,
        .previous = previous,
        .proof = duplicate(arena, record->proof, sizeof(*record->proof)),
        .pci = arena_strdup(arena, record->pci),
        .boot = arena_strdup(arena, record->boot),
        .plug = record->plug,
    };

    copy.current.version = arena_strdup(arena, record->current.version);
    if (previous)
        previous->version = arena_strdup(arena, previous->version);
    if (!place) {
        place = arena_calloc(arena, 1, sizeof(*place));
        *ARENA_APPEND(arena, history->records) = place;
    }
    *place = copy;
    return place;
}

static bool was_busy(const struct device *device, const struct driver_view *view)
{
    bool busy = false;

    EACH (id, view->probed->busy) {
        busy |= same_text(*id, device->id);
        EACH (alias, device->aliases)
            busy |= same_text(*id, *alias);
    }
    return busy;
}

static bool has_stayed(const struct history *history, const struct device *device,
                       const struct driver_record *record)
{
    return same_text(record->boot, history->boot) && record->plug.value == device->plug.value;
}

/* Whether lower figures can be the same card's. A CPU's or a partition's size is a setting. */
static bool use_may_explain_drop(const struct history *history, const struct device *device,
                                 const struct driver_view *view)
{
    const struct driver_record *record = view->record;
    bool size_is_told = device->physical_size.known && !view->seen->unified_memory;

    if (!record || !same_text(record->name, view->seen->name) || device_is_cpu(device) ||
        device->partition ||
        (size_is_told && record->current.unlocked.global_mem_size > device->physical_size.value))
        return false;
    if (!is_about_version_of(record, view))
        return view->family->reports_free && was_busy(device, view);
    return was_busy(device, view) ||
           (view->family->reports_free &&
            (size_is_told || (device->plug.known && has_stayed(history, device, record))));
}

static void raise_figures(struct figures *figures, const struct figures *idle)
{
    if (figures->address_bits != idle->address_bits)
        return;
    figures->global_mem_size = max_u64(figures->global_mem_size, idle->global_mem_size);
    figures->max_alloc_size = max_u64(figures->max_alloc_size, idle->max_alloc_size);
}

void history_restore_figures(const struct history *history, const struct device *device,
                             struct driver_view *view, struct arena *arena)
{
    if (!use_may_explain_drop(history, device, view))
        return;

    const struct driver_version *idle = &view->record->current;
    struct probed_device *seen = duplicate(arena, view->seen, sizeof(*seen));
    bool obeys = false;

    for (size_t i = 0; i < N_VARIABLES; i++)
        obeys |= view->obeys[i];
    raise_figures(&seen->figures, &idle->untouched);
    /* With no variable handed out, as when they crash the driver, programs get no more. */
    raise_figures(&view->unlocked, obeys ? &idle->unlocked : &idle->untouched);
    raise_figures(&view->narrow, view->obeys[VARIABLE_64BIT] ? &idle->untouched : &view->unlocked);
    view->seen = seen;
    view->provisional = !is_about_version_of(view->record, view);
}

/* Models of one name come in several sizes, but Catalyst's total also moves a little by itself. */
static bool is_same_model(const struct driver_record *record, const struct driver_view *view)
{
    uint64_t was = record->current.unlocked.global_mem_size;
    uint64_t is = view->unlocked.global_mem_size;

    return same_text(record->name, view->seen->name) && min_u64(was, is) > max_u64(was, is) / 5 * 4;
}

bool driver_record_is_current(const struct driver_view *view)
{
    return view->record && same_text(view->record->current.version, view->seen->version) &&
           is_same_model(view->record, view);
}

bool driver_record_is_fresh(const struct history *history, const struct device *device,
                            const struct driver_view *view)
{
    return driver_record_is_current(view) &&
           memcmp(&view->record->current.untouched, &view->seen->figures, sizeof(struct figures)) ==
               0 &&
           memcmp(&view->record->current.unlocked, &view->unlocked, sizeof(struct figures)) == 0 &&
           (device_is_cpu(device) || has_stayed(history, device, view->record));
}

static bool was_at(const struct driver_record *record, const struct host_gpu *gpu)
{
    if (record->pci)
        return same_text(record->pci, gpu->pci);
    /* In an older record, the id is the address unless it is NVIDIA's or Intel's UUID. */
    if (same_text(record->family, "nvidia") || same_text(record->family, "cuda"))
        return gpu->vendor_id == VENDOR_NVIDIA;
    return same_text(record->family, "intel") ? gpu->vendor_id == VENDOR_INTEL
                                              : starts_with(record->device, gpu->pci);
}

bool history_knows_a_gpu(const struct history *history, const struct host *host)
{
    EACH (record, history->records) {
        if (same_text((*record)->boot, history->boot))
            return true;
        EACH (gpu, host->gpus)
            if (was_at(*record, gpu) && !host_gpu_is_passed_through(gpu))
                return true;
    }
    return false;
}

struct driver_record driver_record_renew(const struct history *history, const struct device *device,
                                         const struct driver_view *view)
{
    const struct driver_record *old = view->record;
    struct driver_record record = {
        .format = DRIVER_RECORD_FORMAT,
        .device = device->id,
        .name = view->seen->name,
        .platform = view->seen->platform,
        .family = view->family->name,
        .install = old ? old->install : UNKNOWN,
        .current = {view->seen->version, view->seen->figures, view->unlocked},
        .pci = device->pci,
        .boot = device_is_cpu(device) ? nullptr : history->boot,
        .plug = device->plug,
    };

    if (driver_record_is_current(view)) {
        record.device = old->device;
        record.previous = old->previous;
        record.proof = old->proof;
        return record;
    }
    while (!old && find_place(history, &record))
        record.install = known(record.install.value + 1);
    if (old && !same_text(old->current.version, record.current.version) &&
        (figures_differ(&old->current.untouched, &record.current.untouched) ||
         figures_differ(&old->current.unlocked, &record.current.unlocked)))
        record.previous = &old->current;
    return record;
}

const char *driver_record_describe_change(const struct driver_record *record, struct arena *arena)
{
    if (!record || !record->previous)
        return nullptr;

    bool untouched = figures_differ(&record->previous->untouched, &record->current.untouched);
    const struct figures *was =
        untouched ? &record->previous->untouched : &record->previous->unlocked;
    const struct figures *is = untouched ? &record->current.untouched : &record->current.unlocked;

    return arena_printf(
        arena,
        "the driver update from %s to %s changed the %s figures: total %s to %s, "
        "largest buffer %s to %s, pointers %u to %u bits",
        record->previous->version, record->current.version, untouched ? "untouched" : "unlocked",
        format_size(was->global_mem_size).text, format_size(is->global_mem_size).text,
        format_size(was->max_alloc_size).text, format_size(is->max_alloc_size).text,
        (unsigned)was->address_bits, (unsigned)is->address_bits);
}
