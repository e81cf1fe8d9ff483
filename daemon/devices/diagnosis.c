#include "daemon/devices/diagnosis.h"

#include "daemon/devices/identity.h"

const char still_probing[] = "the driver is slow, and is still being probed";

static void report_drivers(struct table *table, probe_result_list results)
{
    EACH (each, results) {
        const struct probe_result *probed = *each;

        if (probed->pending)
            table_add_problem(table, probed->source, still_probing);
        EACH (problem, probed->problems)
            table_add_problem(table, probed->source, *problem);
        /* Distributions install drivers for hardware that is absent, so alone this is no fault. */
        if (table->devices.count == 0 && table->complete && !probed->is_nvml &&
            probed->problems.count == 0)
            table_add_problem(table, probed->source,
                              "the driver is installed, but shows no device");
    }
}

static bool opencl_may_show(const struct table *table, const struct host_gpu *gpu)
{
    EACH (device, table->devices)
        EACH (view, device->views)
            if (!view_is_cuda(view) && !device_is_cpu(device) &&
                (device->pci ? same_text(device->pci, gpu->pci)
                             : view->seen->vendor_id == gpu->vendor_id))
                return true;
    return false;
}

/* nullptr for a GPU that has no OpenCL driver to miss, such as a server's management display. */
static const char *remedy_for(const struct host_gpu *gpu)
{
    const struct vendor *vendor = vendor_of(gpu->vendor_id);

    if (host_gpu_is_passed_through(gpu))
        return nullptr;
    return vendor->kernel_driver && !same_text(gpu->kernel_driver, vendor->kernel_driver)
               ? vendor->remedy_without_it
               : vendor->remedy;
}

static void report_orphans(struct table *table, const struct host *host)
{
    EACH (gpu, host->gpus) {
        const char *remedy = remedy_for(gpu);

        if (!remedy || opencl_may_show(table, gpu))
            continue;
        table->has_orphans |= !table_find(table, gpu->pci);
        table_add_problem(
            table, gpu->pci,
            arena_printf(&table->arena,
                         "no OpenCL driver shows this GPU (kernel driver: %s); %s; then "
                         "run gpumemctl rescan",
                         gpu->kernel_driver ? gpu->kernel_driver : "none", remedy));
    }
}

static bool may_be_one_device(const struct device *a, const struct device *b)
{
    bool undecided = !a->pci || !b->pci || same_text(a->pci, b->pci);

    return undecided && !device_is_cpu(a) && !device_is_cpu(b) &&
           device_seen(a)->vendor_id == device_seen(b)->vendor_id &&
           !devices_share_a_platform(a, b);
}

static void report_duplicates(struct table *table)
{
    EACH (device, table->devices)
        for (const struct device *other = table->devices.items; other < device; other++)
            if (may_be_one_device(device, other)) {
                table_add_problem(
                    table, device->id,
                    arena_printf(
                        &table->arena,
                        "possible duplicate: this may be %s seen through a second driver; if "
                        "so, add a [device] rule with match_id = %s and same_as = %s",
                        other->id, device->id, other->id));
                break;
            }
}

static bool matches_some_device(const struct table *table, const struct rule *rule)
{
    EACH (device, table->devices)
        if (device->matches_rule[rule - table->rulebook.config->rules.items])
            return true;
    return false;
}

static bool looks_like_list(const char *pattern)
{
    return pattern && strpbrk(pattern, ",;|");
}

static void report_rules(struct table *table, const struct config *config)
{
    EACH (rule, config->rules)
        if (!rule->is_defaults && !matches_some_device(table, rule))
            table_add_problem(table, rule->origin,
                              arena_printf(&table->arena, "%s matches no device; %s", rule->title,
                                           looks_like_list(rule->match_name) ||
                                                   looks_like_list(rule->match_vendor)
                                               ? "a name or a vendor is one pattern, so give each "
                                                 "of a list a section of its own"
                                               : "it is kept for when one appears"));
}

void diagnose(struct table *table, const struct table_inputs *inputs)
{
    report_drivers(table, inputs->results);
    EACH (warning, inputs->config->warnings)
        table_add_problem(table, "config", *warning);
    report_duplicates(table);
    if (table->complete) {
        report_orphans(table, inputs->host);
        report_rules(table, inputs->config);
    }
}
