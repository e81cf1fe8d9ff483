#include "daemon/devices/history.h"

#include "daemon/devices/views.h"
#include "proto/units.h"

#define THIS struct edition
static CODEC_TYPE(edition_type, FIELD(version), RECORD(untouched, figures_type),
                  RECORD(unlocked, figures_type));
#undef THIS

#define THIS struct memo
CODEC_TYPE(memo_type, FIELD(format), FIELD(device), FIELD(name), FIELD(platform), FIELD(family),
           OPTIONAL(install), RECORD(current, edition_type),
           OPTIONAL_RECORD(previous, edition_type), OPTIONAL_RECORD(proof, proof_type));
#undef THIS

static bool same_driver(const struct memo *memo, const char *platform, const char *family)
{
    return same_text(memo->platform, platform) && same_text(memo->family, family);
}

static bool is_about_version_of(const struct memo *memo, const struct view *view)
{
    return same_driver(memo, view->seen->platform, view->family->name) &&
           same_text(memo->current.version, view->seen->version);
}

static bool is_still_installed(const struct memo *memo, const struct card *card)
{
    EACH (view, card->views)
        if (is_about_version_of(memo, view))
            return true;
    return false;
}

static const struct memo *find_under(const struct history *history, const char *device,
                                     const struct card *card, const struct view *view)
{
    const struct memo *replaced = NULL;

    EACH (memo, history->memos) {
        if (!same_text((*memo)->device, device) ||
            !same_driver(*memo, view->seen->platform, view->family->name))
            continue;
        if (is_about_version_of(*memo, view))
            return *memo;
        if (!replaced && !is_still_installed(*memo, card))
            replaced = *memo;
    }
    return replaced;
}

const struct memo *history_find(const struct history *history, const struct card *card,
                                const struct view *view)
{
    const struct memo *memo = find_under(history, card->id, card, view);

    EACH (alias, card->aliases)
        if (!memo)
            memo = find_under(history, *alias, card, view);
    return memo;
}

static struct memo *find_place(const struct history *history, const struct memo *memo)
{
    EACH (other, history->memos)
        if (same_text((*other)->device, memo->device) &&
            same_driver(*other, memo->platform, memo->family) &&
            (*other)->install.value == memo->install.value)
            return *other;
    return NULL;
}

static void *duplicate(struct arena *arena, const void *record, size_t size)
{
    return record ? memcpy(arena_calloc(arena, 1, size), record, size) : NULL;
}

const struct memo *history_put(struct history *history, const struct memo *memo)
{
    struct arena *arena = &history->arena;
    struct memo *place = find_place(history, memo);
    struct edition *previous = duplicate(arena, memo->previous, sizeof(*previous));
    struct memo copy = {
        .format = MEMO_FORMAT,
        .device = arena_strdup(arena, memo->device),
        .name = arena_strdup(arena, memo->name),
        .platform = arena_strdup(arena, memo->platform),
        .family = arena_strdup(arena, memo->family),
        .install = memo->install,
        .current = memo->current,
        .previous = previous,
        .proof = duplicate(arena, memo->proof, sizeof(*memo->proof)),
    };

    copy.current.version = arena_strdup(arena, memo->current.version);
    if (previous)
        previous->version = arena_strdup(arena, previous->version);
    if (!place) {
        place = arena_calloc(arena, 1, sizeof(*place));
        *ARENA_APPEND(arena, history->memos) = place;
    }
    *place = copy;
    return place;
}

/* Models of one name come in several sizes, but Catalyst's total also moves a little by itself. */
static bool is_same_model(const struct memo *memo, const struct view *view)
{
    uint64_t was = memo->current.unlocked.global_mem_size;
    uint64_t is = view->unlocked.global_mem_size;

    return same_text(memo->name, view->seen->name) && min_u64(was, is) > max_u64(was, is) / 5 * 4;
}

bool memo_is_current(const struct view *view)
{
    return view->memo && same_text(view->memo->current.version, view->seen->version) &&
           is_same_model(view->memo, view);
}

struct memo memo_renew(const struct history *history, const struct card *card,
                       const struct view *view)
{
    const struct memo *old = view->memo;
    struct memo memo = {
        .device = card->id,
        .name = view->seen->name,
        .platform = view->seen->platform,
        .family = view->family->name,
        .install = old ? old->install : UNKNOWN,
        .current = {view->seen->version, view->seen->figures, view->unlocked},
    };

    if (memo_is_current(view))
        return *old;
    while (!old && find_place(history, &memo))
        memo.install = known(memo.install.value + 1);
    if (old && !same_text(old->current.version, memo.current.version) &&
        (figures_differ(&old->current.untouched, &memo.current.untouched) ||
         figures_differ(&old->current.unlocked, &memo.current.unlocked)))
        memo.previous = &old->current;
    return memo;
}

const char *memo_describe_change(const struct memo *memo, struct arena *arena)
{
    if (!memo || !memo->previous)
        return NULL;

    bool untouched = figures_differ(&memo->previous->untouched, &memo->current.untouched);
    const struct figures *was = untouched ? &memo->previous->untouched : &memo->previous->unlocked;
    const struct figures *is = untouched ? &memo->current.untouched : &memo->current.unlocked;

    return arena_printf(
        arena,
        "the driver update from %s to %s changed the %s figures: total %s to %s, "
        "largest buffer %s to %s, pointers %u to %u bits",
        memo->previous->version, memo->current.version, untouched ? "untouched" : "unlocked",
        format_size(was->global_mem_size).text, format_size(is->global_mem_size).text,
        format_size(was->max_alloc_size).text, format_size(is->max_alloc_size).text,
        (unsigned)was->address_bits, (unsigned)is->address_bits);
}
