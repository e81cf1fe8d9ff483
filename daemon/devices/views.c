#include "daemon/devices/views.h"

#include <stdlib.h>

static bool sizes_differ(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b) > max_u64(a, b) / 50;
}

bool figures_differ(const struct figures *a, const struct figures *b)
{
    return sizes_differ(a->global_mem_size, b->global_mem_size) ||
           sizes_differ(a->max_alloc_size, b->max_alloc_size) || a->address_bits != b->address_bits;
}

bool views_are_siblings(const struct driver_view *a, const struct driver_view *b)
{
    return a->probed == b->probed && same_text(a->seen->platform, b->seen->platform);
}

static const struct figures *figures_in_trial(const struct driver_view *view, size_t trial)
{
    EACH (other, view->probed->trials[trial])
        if (other->ordinal == view->seen->ordinal && same_text(other->key, view->seen->key) &&
            same_text(other->platform, view->seen->platform))
            return &other->figures;
    return nullptr;
}

static void compare_trials(struct driver_view *view)
{
    const struct figures *unlocked = figures_in_trial(view, TRIAL_UNLOCKED);

    view->narrow = view->unlocked = unlocked ? *unlocked : view->seen->figures;
    for (size_t i = 0; unlocked && i < N_VARIABLES; i++) {
        const struct figures *closed = figures_in_trial(view, TRIAL_FIRST_CLOSED + i);

        /* A driver that fails with the variable closed has certainly read it. */
        view->obeys[i] = !closed || figures_differ(closed, unlocked);
        if (i == VARIABLE_64BIT && closed && view->obeys[i])
            view->narrow = *closed;
    }
}

static bool lacks_domain(const char *pci)
{
    return pci && strchr(pci, ':') == strrchr(pci, ':');
}

/* Whether the device could be the one at `pci`, for all that its driver says. */
static bool could_be_at(const struct probed_device *seen, uint64_t vendor_id, const char *pci)
{
    const char *after_domain = strchr(pci, ':');

    return seen->vendor_id == vendor_id &&
           (!seen->pci || (after_domain && same_text(seen->pci, after_domain + 1)));
}

/* Counts the platform's devices that have this vendor and address; `rank` those that come first. */
static size_t count_twins(view_list views, const struct driver_view *view, size_t *rank)
{
    size_t twins = 0;

    *rank = 0;
    EACH (other, views)
        if (views_are_siblings(view, other) && other->seen->vendor_id == view->seen->vendor_id &&
            (!view->seen->pci || same_text(other->seen->pci, view->seen->pci))) {
            twins++;
            *rank += other->seen->ordinal < view->seen->ordinal;
        }
    return twins;
}

/* ROCr lists devices in KFD's order, which tells apart those that differ only in domain. */
static const char *address_by_rank(const struct host *host, const struct probed_device *seen,
                                   size_t rank)
{
    EACH (gpu, host->gpus) {
        size_t before = 0;

        if (!could_be_at(seen, gpu->vendor_id, gpu->pci))
            continue;
        EACH (other, host->gpus)
            if (could_be_at(seen, other->vendor_id, other->pci)) {
                if (!other->kfd_rank.known)
                    return nullptr;
                before += other->kfd_rank.value < gpu->kfd_rank.value;
            }
        if (before == rank)
            return gpu->pci;
    }
    return nullptr;
}

/* Where sysfs is hidden, a second driver may know the domain. */
static const char *address_from_other_drivers(view_list views, const struct probed_device *seen)
{
    const char *found = nullptr;

    EACH (other, views) {
        const char *pci = other->seen->pci;

        if (!pci || lacks_domain(pci) || !could_be_at(seen, other->seen->vendor_id, pci))
            continue;
        if (found && !same_text(found, pci))
            return nullptr;
        found = pci;
    }
    return found;
}

static const char *full_address(view_list views, const struct driver_view *view,
                                const struct host *host)
{
    const struct probed_device *seen = view->seen;
    const char *candidate = nullptr;
    size_t candidates = 0;
    size_t rank;

    if (seen->pci && !lacks_domain(seen->pci))
        return seen->pci;
    if (same_text(seen->type, "cpu"))
        return nullptr;

    size_t twins = count_twins(views, view, &rank);
    EACH (gpu, host->gpus)
        if (could_be_at(seen, gpu->vendor_id, gpu->pci)) {
            candidate = gpu->pci;
            candidates++;
        }
    if (!seen->pci)
        return candidates == 1 && twins == 1 ? candidate : nullptr;
    if (candidates == 0)
        return twins == 1 ? address_from_other_drivers(views, seen) : nullptr;
    if (candidates == 1)
        return candidate;
    return candidates == twins ? address_by_rank(host, seen, rank) : nullptr;
}

static void compare_with_others(view_list views, struct driver_view *view)
{
    view->uuid = view->seen->uuid;
    view->partition = view->seen->partition;
    EACH (other, views) {
        bool sibling = other != view && views_are_siblings(view, other);

        if (sibling && same_text(other->seen->uuid, view->uuid))
            view->uuid = nullptr;
        if (same_text(other->pci, view->pci) && (sibling || other->seen->partition))
            view->partition = true;
    }
}

static int compare_views(const void *left, const void *right)
{
    const struct driver_view *a = left;
    const struct driver_view *b = right;
    int order = (a->family > b->family) - (a->family < b->family);

    if (order == 0)
        order = strcmp(a->seen->key, b->seen->key);
    if (order == 0)
        order = strcmp(a->probed->library, b->probed->library);
    return order ? order
                 : (a->seen->ordinal > b->seen->ordinal) - (a->seen->ordinal < b->seen->ordinal);
}

view_list views_collect(probe_result_list results, const struct host *host, struct arena *arena)
{
    view_list views = {};

    EACH (probed, results)
        EACH (seen, (*probed)->trials[TRIAL_UNTOUCHED]) {
            struct driver_view *view = ARENA_APPEND(arena, views);

            *view =
                (struct driver_view){.seen = seen, .probed = *probed, .family = family_of(seen)};
            compare_trials(view);
        }
    EACH (view, views)
        view->pci = full_address(views, view, host);
    EACH (view, views)
        compare_with_others(views, view);
    if (views.items)
        qsort(views.items, views.count, sizeof(*views.items), compare_views);
    return views;
}
