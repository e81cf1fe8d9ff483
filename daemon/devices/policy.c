#include "daemon/devices/policy.h"

#include <fnmatch.h>

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static bool matches_id(const char *pattern, const struct card *card)
{
    const char *plain = plain_device_name(pattern);
    const char *after_domain = card->pci ? strchr(card->pci, ':') : NULL;

    EACH (alias, card->aliases)
        if (matches(plain, *alias))
            return true;
    return matches(pattern, card->id) || matches(plain, card->uuid) || matches(plain, card->pci) ||
           (after_domain && matches(plain, after_domain + 1));
}

/* People write "NVIDIA" or "AMD" for what drivers call "Advanced Micro Devices, Inc.". */
static bool matches_vendor(const char *pattern, const struct sighting *seen)
{
    const char *brand = seen->vendor_id == VENDOR_AMD      ? "AMD"
                        : seen->vendor_id == VENDOR_INTEL  ? "Intel"
                        : seen->vendor_id == VENDOR_NVIDIA ? "NVIDIA"
                                                           : NULL;

    return matches(pattern, seen->vendor) || matches(pattern, brand);
}

bool rule_matches_card(const struct rule *rule, const struct card *card)
{
    bool name = !rule->match_name;
    bool vendor = !rule->match_vendor;

    EACH (view, card->views) {
        name = name || matches(rule->match_name, view->seen->name);
        vendor = vendor || matches_vendor(rule->match_vendor, view->seen);
    }
    return name && vendor && (!rule->match_id || matches_id(rule->match_id, card));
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

static maybe_u64 reachable_host_memory(const struct card *card, maybe_u64 installed)
{
    if (!card->unified_memory || !installed.known)
        return UNKNOWN;

    /* Where sysfs does not say, assume the kernel's default for GPUs: half of the memory. */
    uint64_t automatic = value_or(card->gtt_size, max_u64(installed.value / 2, card->size));
    return known(resolve(card->settings.host_memory_size, installed.value, automatic));
}

void policy_apply(struct card *card, struct rulebook *rulebook, const struct host *host,
                  struct arena *arena)
{
    const struct config *config = rulebook->config;

    card->rulebook = rulebook;
    card->matches_rule = arena_calloc(arena, config->rules.count, sizeof(*card->matches_rule));
    card->settings = (struct settings){.alloc_share.value = SHARE_WHOLE};
    EACH (rule, config->rules) {
        if (!rule_matches_card(rule, card))
            continue;
        card->matches_rule[rule - config->rules.items] = true;
        if (!rule_is_personal(rule))
            overlay(&card->settings, &rule->settings);
    }
    card->host_memory_size = reachable_host_memory(card, host->memory_size);
}

static uint64_t heap_of(const struct card *card, struct size_setting setting)
{
    uint64_t reserve = card->drives_display ? min_u64(DISPLAY_RESERVE, card->size / 2) : 0;

    return resolve(setting, card->size, card->size - reserve);
}

static void narrow_by(struct policy *policy, const struct card *card, const struct settings *own)
{
    if (own->heap_size.origin && own->heap_size.form != SIZE_AUTO)
        policy->cap = known(heap_of(card, own->heap_size));
    if (value_or(policy->cap, UINT64_MAX) < heap_of(card, policy->settings.heap_size))
        policy->settings.heap_size = own->heap_size;
    if (own->alloc_share.origin && own->alloc_share.value < policy->settings.alloc_share.value)
        policy->settings.alloc_share = own->alloc_share;
    if (own->pointer_bits.value == 32)
        policy->settings.pointer_bits = own->pointer_bits;
}

struct policy policy_for(const struct card *card, const struct person *person)
{
    struct policy policy = {.settings = card->settings};
    struct settings own = {0};
    int_list places = person ? rulebook_about(card->rulebook, person) : (int_list){0};

    EACH (place, places)
        if (card->matches_rule[*place])
            overlay(&own, &card->rulebook->config->rules.items[*place].settings);
    narrow_by(&policy, card, &own);
    policy.heap_size = heap_of(card, policy.settings.heap_size);
    policy.alloc_share = policy.settings.alloc_share.value;
    policy.narrow = policy.settings.pointer_bits.value == 32;
    return policy;
}
