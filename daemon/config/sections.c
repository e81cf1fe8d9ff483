#include "daemon/config/sections.h"

#include <strings.h>

#include "daemon/config/keys.h"
#include "daemon/config/spelling.h"
#include "proto/text.h"

struct parser {
    struct cursor cursor;
    struct place header; /* of the section being read */
};

static const struct kind {
    const char *word;
    const char *usage;
    enum section section;
} kinds[] = {
    {"defaults", "[defaults]", SECTION_DEFAULTS},
    {"device", "[device NAME]", SECTION_DEVICE},
    {"daemon", "[daemon]", SECTION_DAEMON},
};

/* What is wrong with a [device] section as a whole, or nullptr. */
static const char *flaw_of(const struct rule *rule)
{
    bool per_user = rule_is_per_user(rule);

    if (!per_user && rule->match_ids.count == 0 && !rule->match_name && !rule->match_vendor)
        return "has no match key, and its name is only a label; add match_id, match_name, "
               "match_vendor, match_user or match_group, or write [defaults] for every device";
    if (per_user && rule->same_as)
        return "has same_as, which cannot differ from user to user; give it a section without "
               "match_user or match_group";
    if (per_user && rule->settings.host_memory_size.origin)
        return "has host_memory_size, which cannot differ from user to user; give it a section "
               "without match_user or match_group";
    if (rule->same_as && rule->match_ids.count != 1)
        return "has same_as but does not say which device it means; add match_id, with one id";
    if (rule->same_as && strpbrk(rule->same_as, "*?"))
        return "has a pattern in same_as; write one device's id, UUID or PCI address";
    if (rule->same_as && strcasecmp(rule->same_as, rule->match_ids.items[0]) == 0)
        return "makes a device the same as itself; write the other device in same_as";
    return nullptr;
}

static bool end_section(const struct parser *parser)
{
    const struct rule *rule = parser->cursor.rule;
    const char *flaw = rule && !rule->is_defaults ? flaw_of(rule) : nullptr;

    return !flaw || refuse(&parser->header, "%.90s %s", rule->title, flaw);
}

static const struct kind *find_kind(const struct place *place, const char *word)
{
    struct guess guess = {.typed = word};

    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (strcasecmp(kind->word, word) == 0)
            return kind;
        guess_offer(&guess, kind->word);
    }
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        if (guess.best == kind->word) {
            refuse(place, "unknown section " QUOTED "; did you mean %s?", word, kind->usage);
            return nullptr;
        }
    refuse(place, "unknown section " QUOTED "; write [defaults], [device NAME] or [daemon]", word);
    return nullptr;
}

static bool begin_rule(struct cursor *cursor, const struct kind *kind, const char *name)
{
    struct config *config = cursor->config;

    if (config->rules.count == CONFIG_RULES_MAX)
        return refuse(&cursor->place, "there are more than %d rules; use patterns and groups",
                      CONFIG_RULES_MAX);
    cursor->rule = ARENA_APPEND(&config->arena, config->rules);
    cursor->rule->title =
        arena_printf(&config->arena, "[%s%s%s]", kind->word, *name ? " " : "", name);
    cursor->rule->origin = cursor_origin(cursor);
    cursor->rule->is_defaults = kind->section == SECTION_DEFAULTS;
    return true;
}

static bool on_section(void *context, char *header)
{
    struct parser *parser = context;
    struct cursor *cursor = &parser->cursor;

    if (!end_section(parser))
        return false;

    const struct kind *kind = find_kind(&cursor->place, strsep(&header, " "));
    const char *name = header ? text_trim(header) : "";
    if (!kind)
        return false;
    if (*name && kind->section != SECTION_DEVICE)
        return refuse(&cursor->place, "this section takes no name; write %s", kind->usage);
    parser->header = cursor->place;
    cursor->section = kind->section;
    cursor->rule = nullptr;
    return kind->section == SECTION_DAEMON || begin_rule(cursor, kind, name);
}

static bool on_setting(void *context, const struct ini_setting *setting)
{
    struct parser *parser = context;

    return key_assign(&parser->cursor, setting);
}

bool config_parse(struct config *config, const char *path, char *text, struct fault *fault)
{
    static const struct syntax_handler handler = {on_section, on_setting};
    struct parser parser = {.cursor = {.config = config, .place = {path, 0, fault}}};

    return syntax_read(text, &parser.cursor.place, &handler, &parser) && end_section(&parser);
}
