#include "daemon/devices/table_build.h"

#include "daemon/devices/diagnosis.h"
#include "daemon/devices/identity.h"
#include "daemon/devices/limits.h"

static void learn_from_view(struct device *device, const struct driver_view *view)
{
    const struct probed_device *seen = view->seen;

    device->unified_memory |= seen->unified_memory;
    device->drives_display |= seen->drives_display;
    if (view_is_cuda(view)) {
        device->source = SOURCE_NVML;
        device->physical_size = seen->physical_size;
        device->nodes = seen->nodes;
        device->shared_memory = seen->gpu_instance;
    }
}

static void learn_from_kernel(struct device *device, const struct host_gpu *gpu)
{
    device->drives_display |= gpu->drives_display;
    device->gtt_size = gpu->gtt_size;
    device->plug = gpu->plug;
    if (device->source == SOURCE_NVML)
        return;
    device->nodes = gpu->nodes;
    /* sysfs gives the sizes of the whole card, not of a partition. */
    if (device->partition)
        return;
    device->physical_size = gpu->vram_size;
    if (gpu->vram_size.known)
        device->source = SOURCE_AMDGPU;
    else if (same_text(gpu->kernel_driver, "i915") || same_text(gpu->kernel_driver, "xe"))
        device->source = SOURCE_FDINFO;
    device->in_fdinfo = device_is_sampled(device);
}

/* NVML is there but did not answer, which is not the same as a device that nothing measures. */
static bool nvml_is_silent(probe_result_list results)
{
    EACH (probed, results)
        if ((*probed)->is_nvml && ((*probed)->pending || (*probed)->problems.count > 0))
            return true;
    return false;
}

/* amdgpu serves an APU from host memory only where that offers more than the carve-out. */
static bool lives_in_carve_out(const struct device *device)
{
    return device->source == SOURCE_AMDGPU && device->size <= device->physical_size.value &&
           value_or(device->gtt_size, UINT64_MAX) <= device->physical_size.value;
}

static void describe_device(struct device *device, const struct table_inputs *inputs,
                            struct arena *arena)
{
    EACH (view, device->views)
        learn_from_view(device, view);
    EACH (gpu, inputs->host->gpus)
        if (same_text(gpu->pci, device->pci))
            learn_from_kernel(device, gpu);
    EACH (view, device->views) {
        view->record = history_find(inputs->history, device, view);
        history_restore_figures(inputs->history, device, view, arena);
        device->size = max_u64(device->size, max_u64(view->seen->figures.global_mem_size,
                                                     view->unlocked.global_mem_size));
    }
    if (same_text(device->views.items[0].family->name, "nvidia") && nvml_is_silent(inputs->results))
        device->source = SOURCE_NVML;
    if (device->unified_memory || device_is_cpu(device)) {
        /* An APU's carve-out is not part of the host's memory, and can be the larger. */
        uint64_t most = max_u64(value_or(inputs->host->memory_size, UINT64_MAX),
                                value_or(device->physical_size, 0));

        device->unified_memory = true;
        device->size = min_u64(device->size, most);
        if (!lives_in_carve_out(device))
            device->source = SOURCE_HOST;
    }
}

static bool shares_memory(const struct table *table, const struct device *device)
{
    EACH (other, table->devices)
        if (other != device && same_text(other->shared_memory, device->shared_memory))
            return true;
    return false;
}

struct table *table_build(const struct table_inputs *inputs)
{
    struct table *table = xcalloc(1, sizeof(*table));

    table->rulebook = rulebook_make(inputs->config);
    table->complete = true;
    EACH (probed, inputs->results)
        table->complete &= !(*probed)->pending;
    identity_make_devices(table, views_collect(inputs->results, inputs->host, &table->arena),
                          inputs->config);
    table->has_gpu = !table->complete || history_knows_a_gpu(inputs->history, inputs->host);
    EACH (device, table->devices) {
        table->has_gpu |= !device_is_cpu(device);
        describe_device(device, inputs, &table->arena);
        policy_apply(device, &table->rulebook, inputs->host, &table->arena);
        device->heap_size = limits_device_heap(device);
    }
    EACH (device, table->devices)
        if (!shares_memory(table, device))
            device->shared_memory = nullptr;
    diagnose(table, inputs);
    return table;
}
