#include "daemon/devices/policy.h"

#include <fnmatch.h>

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static bool matches_id(const char *pattern, const struct device *device)
{
    const char *plain = plain_device_name(pattern);
    const char *after_domain = device->pci ? strchr(device->pci, ':') : nullptr;

    EACH (alias, device->aliases)
        if (matches(plain, *alias))
            return true;
    return matches(pattern, device->id) || matches(plain, device->uuid) ||
           matches(plain, device->pci) || (after_domain && matches(plain, after_domain + 1));
}

/* People write "NVIDIA" or "AMD" for what drivers call "Advanced Micro Devices, Inc.". */
static bool matches_vendor(const char *pattern, const struct probed_device *seen)
{
    return matches(pattern, seen->vendor) || matches(pattern, vendor_of(seen->vendor_id)->brand);
}

bool rule_matches_device(const struct rule *rule, const struct device *device)
{
    bool id = rule->match_ids.count == 0;
    bool name = !rule->match_name;
    bool vendor = !rule->match_vendor;

    EACH (pattern, rule->match_ids)
        id = id || matches_id(*pattern, device);
    EACH (view, device->views) {
        name = name || matches(rule->match_name, view->seen->name);
        vendor = vendor || matches_vendor(rule->match_vendor, view->seen);
    }
    return id && name && vendor;
}

static void overlay(struct settings *settings, const struct settings *later)
{
    if (later->heap_size.origin)
        settings->heap_size = later->heap_size;
    if (later->alloc_share.origin)
        settings->alloc_share = later->alloc_share;
    if (later->pointer_bits.origin)
        settings->pointer_bits = later->pointer_bits;
    if (later->host_memory_size.origin)
        settings->host_memory_size = later->host_memory_size;
}

static uint64_t resolve(struct size_setting setting, uint64_t whole, uint64_t automatic)
{
    if (setting.form == SIZE_SHARE)
        return share_of(whole, setting.value);
    return min_u64(whole, setting.form == SIZE_BYTES ? setting.value : automatic);
}

static maybe_u64 reachable_host_memory(const struct device *device, maybe_u64 installed)
{
    if (!device->unified_memory || !installed.known)
        return UNKNOWN;

    /* Where sysfs does not say, assume the kernel's default for GPUs: half of the memory. */
    uint64_t automatic = value_or(device->gtt_size, max_u64(installed.value / 2, device->size));
    return known(resolve(device->settings.host_memory_size, installed.value, automatic));
}

void policy_apply(struct device *device, struct rulebook *rulebook, const struct host *host,
                  struct arena *arena)
{
    const struct config *config = rulebook->config;

    device->rulebook = rulebook;
    device->matches_rule = arena_calloc(arena, config->rules.count, sizeof(*device->matches_rule));
    device->settings = (struct settings){.alloc_share.value = SHARE_WHOLE};
    EACH (rule, config->rules) {
        if (!rule_matches_device(rule, device))
            continue;
        device->matches_rule[rule - config->rules.items] = true;
        if (!rule_is_per_user(rule))
            overlay(&device->settings, &rule->settings);
    }
    device->host_memory_size = reachable_host_memory(device, host->memory_size);
}

static uint64_t heap_of(const struct device *device, struct size_setting setting)
{
    uint64_t reserve = device->drives_display ? min_u64(DISPLAY_RESERVE, device->size / 2) : 0;

    return resolve(setting, device->size, device->size - reserve);
}

static void narrow_by(struct policy *policy, const struct device *device,
                      const struct settings *own)
{
    if (own->heap_size.origin && own->heap_size.form != SIZE_AUTO)
        policy->cap = known(heap_of(device, own->heap_size));
    if (value_or(policy->cap, UINT64_MAX) < heap_of(device, policy->settings.heap_size))
        policy->settings.heap_size = own->heap_size;
    if (own->alloc_share.origin && own->alloc_share.value < policy->settings.alloc_share.value)
        policy->settings.alloc_share = own->alloc_share;
    if (own->pointer_bits.value == 32)
        policy->settings.pointer_bits = own->pointer_bits;
}

struct policy policy_for(const struct device *device, const struct user *user)
{
    struct policy policy = {.settings = device->settings};
    struct settings own = {};
    int_list places = user ? rulebook_about(device->rulebook, user) : (int_list){};

    EACH (place, places)
        if (device->matches_rule[*place])
            overlay(&own, &device->rulebook->config->rules.items[*place].settings);
    narrow_by(&policy, device, &own);
    policy.heap_size = heap_of(device, policy.settings.heap_size);
    policy.alloc_share = policy.settings.alloc_share.value;
    policy.narrow = policy.settings.pointer_bits.value == 32;
    return policy;
}
