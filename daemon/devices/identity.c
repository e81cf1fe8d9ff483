#include "daemon/devices/identity.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/devices/policy.h"

/* Short enough that two slugs and a number fit in DEVICE_ID_SIZE. */
#define SLUG_MOST 34

const char *slug(struct arena *arena, const char *text)
{
    /* Mesa appends the kernel's and LLVM's versions in brackets. */
    const char *end = strstr(text, " (");
    char *out = arena_calloc(arena, SLUG_MOST + 1, 1);
    size_t length = 0;

    for (const char *at = text; *at && at != end && length < SLUG_MOST; at++) {
        if (isalnum((unsigned char)*at))
            out[length++] = (char)tolower((unsigned char)*at);
        else if (length > 0 && out[length - 1] != '-')
            out[length++] = '-';
    }
    if (length > 0 && out[length - 1] == '-')
        out[length - 1] = '\0';
    return out;
}

static bool has_sibling_of(const struct card *card, const struct view *view)
{
    EACH (own, card->views)
        if (views_are_siblings(own, view))
            return true;
    return false;
}

bool cards_share_a_platform(const struct card *a, const struct card *b)
{
    EACH (view, a->views)
        if (has_sibling_of(b, view))
            return true;
    return false;
}

/* One driver registered twice. With no address to go by, no program could tell the two apart. */
static bool repeats(const struct sighting *a, const struct sighting *b)
{
    return !a->pci && !a->uuid && a->ordinal == b->ordinal && same_text(a->key, b->key) &&
           same_text(a->platform, b->platform);
}

static bool shows_card(const struct view *view, const struct card *card)
{
    if (has_sibling_of(card, view))
        return false;
    EACH (own, card->views)
        if (repeats(own->seen, view->seen) ||
            (same_text(own->uuid, view->uuid) &&
             (!own->pci || !view->pci || same_text(own->pci, view->pci))))
            return true;
    return same_text(card->pci, view->pci) && !card->partition && !view->partition;
}

static void add_view(struct table *table, struct card *card, const struct view *view)
{
    *ARENA_APPEND(&table->arena, card->views) = *view;
    if (!card->uuid)
        card->uuid = view->uuid;
    else if (view->uuid)
        *ARENA_APPEND(&table->arena, card->aliases) = view->uuid;
    if (!card->pci)
        card->pci = view->pci;
    card->partition |= view->partition;
}

static void place_view(struct table *table, const struct view *view)
{
    EACH (card, table->cards)
        if (shows_card(view, card)) {
            add_view(table, card, view);
            return;
        }
    if (!view->survey->adds_none)
        add_view(table, ARENA_APPEND(&table->arena, table->cards), view);
}

/* A name made of what outlasts a reboot and a driver update; a CPU's own name does not. */
static const char *stable_name(struct arena *arena, const struct card *card)
{
    const struct view *view = &card->views.items[0];
    const char *driver = same_text(view->family->name, "unknown")
                             ? slug(arena, view->seen->platform)
                             : view->family->name;

    if (card->pci)
        return arena_printf(arena, "%s-part", card->pci);
    if (view->seen->pci)
        return arena_printf(arena, "bus-%.16s", view->seen->pci);
    return arena_printf(arena, "%s-%s", driver,
                        card_is_cpu(card) ? "cpu" : slug(arena, view->seen->name));
}

static bool id_is_taken(const struct table *table, const char *id)
{
    EACH (card, table->cards)
        if (same_text(card->id, id))
            return true;
    return false;
}

static const char *unique(struct table *table, const char *name)
{
    const char *id = name;

    for (unsigned twin = 2; id_is_taken(table, id); twin++)
        id = arena_printf(&table->arena, "%s-%u", name, twin);
    return id;
}

static void name_card(struct table *table, struct card *card)
{
    const char *fallback =
        card->pci && !card->partition ? card->pci : stable_name(&table->arena, card);

    card->id = unique(table, card->uuid ? card->uuid : fallback);
    /* The name that it had before a driver update gave it a UUID. */
    if (card->uuid && !card->partition)
        *ARENA_APPEND(&table->arena, card->aliases) = fallback;
}

static void absorb(struct table *table, struct card *into, struct card *card)
{
    EACH (view, card->views)
        add_view(table, into, view);
    *ARENA_APPEND(&table->arena, into->aliases) = card->id;
    *card = table->cards.items[--table->cards.count];
}

static void apply_alias(struct table *table, const struct rule *rule)
{
    struct card *into = table_find(table, rule->same_as);

    EACH (card, table->cards) {
        if (card == into || !rule_matches_card(rule, card))
            continue;
        /* While the card's own driver does not show it, its double carries its reservations. */
        if (!into) {
            *ARENA_APPEND(&table->arena, card->aliases) = plain_device_name(rule->same_as);
        } else if (!cards_share_a_platform(card, into)) {
            absorb(table, into, card);
            return;
        }
    }
    if (table->complete)
        table_add_problem(table, rule->origin,
                          arena_printf(&table->arena,
                                       "same_as = %s joins nothing: it and match_id must "
                                       "name two devices from different drivers",
                                       rule->same_as));
}

static int compare_cards(const void *left, const void *right)
{
    const struct card *a = left;
    const struct card *b = right;
    int order = card_is_cpu(a) - card_is_cpu(b);

    if (order == 0)
        order = strcmp(a->pci ? a->pci : "~", b->pci ? b->pci : "~");
    return order ? order : strverscmp(a->id, b->id);
}

void identity_make_cards(struct table *table, view_list views, const struct config *config)
{
    EACH (view, views)
        if (!view->survey->adds_none)
            place_view(table, view);
    EACH (view, views)
        if (view->survey->adds_none)
            place_view(table, view);
    EACH (card, table->cards)
        name_card(table, card);
    EACH (rule, config->rules)
        if (rule->same_as)
            apply_alias(table, rule);
    if (table->cards.items)
        qsort(table->cards.items, table->cards.count, sizeof(struct card), compare_cards);
}
