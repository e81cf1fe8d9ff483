#include "daemon/config/keys.h"

#include <stdio.h>
#include <strings.h>

#include "daemon/config/ids.h"
#include "daemon/config/names.h"
#include "daemon/config/spelling.h"
#include "proto/text.h"
#include "proto/units.h"

struct assignment {
    struct cursor *cursor;
    const char *key;
    char *value;
    char *after_semicolon;
    void *field;
};

origin cursor_origin(const struct cursor *cursor)
{
    return text_clean(
        arena_printf(&cursor->config->arena, "%s:%zu", cursor->place.path, cursor->place.line));
}

/* `error` is what a parser returned: nullptr if the value is good. */
static bool judge(const struct assignment *set, const char *error)
{
    return !error ||
           refuse(&set->cursor->place, "%s = " QUOTED ": %s", set->key, set->value, error);
}

static bool says(const struct assignment *set, const char *word)
{
    return strcasecmp(set->value, word) == 0;
}

/* 50 could be a share or a size, and guessing wrong would go unnoticed. */
static bool check_has_unit(const struct assignment *set)
{
    uint64_t share;

    if (strchr(set->value, '%') || parse_percent(set->value, &share))
        return true;
    if (share <= SHARE_WHOLE / 100)
        return judge(set, "it has no unit; write a share such as 90%, or a size such as 1G");
    return refuse(
        &set->cursor->place,
        "%s = %.20s has no unit, which is ambiguous; write %.20s%% for a share, or a size "
        "such as %.20sG",
        set->key, set->value, set->value, set->value);
}

static bool set_size(const struct assignment *set)
{
    struct size_setting *setting = set->field;

    *setting = (struct size_setting){cursor_origin(set->cursor), SIZE_AUTO, 0};
    if (says(set, "auto"))
        return true;
    if (strchr(set->value, '%')) {
        setting->form = SIZE_SHARE;
        return judge(set, parse_percent(set->value, &setting->value));
    }
    setting->form = SIZE_BYTES;
    if (!check_has_unit(set) || !judge(set, parse_size(set->value, &setting->value)))
        return false;
    return setting->value > 0 ||
           judge(set, "zero leaves no memory at all; write auto, a share such as 90% or a size "
                      "such as 12G");
}

static bool set_percent(const struct assignment *set)
{
    struct number_setting *setting = set->field;

    setting->origin = cursor_origin(set->cursor);
    if (!judge(set, parse_percent(set->value, &setting->value)))
        return false;
    if (setting->value > SHARE_WHOLE / 100 || strchr(set->value, '%'))
        return true;
    if (strchr(set->value, '.'))
        return judge(
            set,
            "a fraction is ambiguous; write 50% for a half, 100% for all, or 1% for a hundredth");
    warn_at(&set->cursor->place, set->cursor->config,
            "%s = 1 is read as 1%%; write 1%% to confirm that, or 100%% for all", set->key);
    return true;
}

static bool set_pointer_mode(const struct assignment *set)
{
    struct number_setting *setting = set->field;

    setting->origin = cursor_origin(set->cursor);
    setting->value = says(set, "32") ? 32 : says(set, "64") ? 64 : 0;
    return setting->value > 0 || says(set, "auto") ||
           judge(set, "this is not a pointer mode; write auto, 32 or 64");
}

static bool check_first(const struct assignment *set, bool is_set)
{
    return !is_set ||
           judge(set, "the section has this key already; give each value a section of its own");
}

static bool set_text(const struct assignment *set)
{
    const char **text = set->field;

    if (!check_first(set, *text) || !pattern_check_length(set->value, &set->cursor->place))
        return false;
    if (strchr("\"'", set->value[0]))
        return judge(set, "text follows the closing quote; write one pattern, and quote all of it");
    *text = arena_strdup(&set->cursor->config->arena, set->value);
    return true;
}

static bool set_ids(const struct assignment *set)
{
    string_list *ids = set->field;

    return check_first(set, ids->count > 0) &&
           ids_add(ids, set->value, set->cursor->config, &set->cursor->place);
}

static bool set_same_as(const struct assignment *set)
{
    const char **id = set->field;
    string_list ids = {};

    if (!check_first(set, *id) ||
        !ids_add(&ids, set->value, set->cursor->config, &set->cursor->place))
        return false;
    *id = ids.items[0];
    return ids.count == 1 || judge(set, "this names several devices; write one");
}

static bool set_users(const struct assignment *set)
{
    return names_add(set->field, ACCOUNT_USER, set->value, set->after_semicolon,
                     set->cursor->config, &set->cursor->place);
}

static bool set_groups(const struct assignment *set)
{
    return names_add(set->field, ACCOUNT_GROUP, set->value, set->after_semicolon,
                     set->cursor->config, &set->cursor->place);
}

static bool set_duration(const struct assignment *set)
{
    uint64_t *milliseconds = set->field;

    return judge(set, parse_duration(set->value, milliseconds)) &&
           (*milliseconds > 0 ||
            judge(set, "zero leaves no time at all; write a time such as 30s"));
}

static bool set_reservations(const struct assignment *set)
{
    bool *admins_only = set->field;

    *admins_only = says(set, "admins");
    return *admins_only || says(set, "users") ||
           judge(set, "this does not say who may reserve; write users or admins");
}

#define ANY_RULE(field) SECTION_DEFAULTS | SECTION_DEVICE, offsetof(struct rule, settings.field)
#define DEVICE(field) SECTION_DEVICE, offsetof(struct rule, field)
#define DAEMON(field) SECTION_DAEMON, offsetof(struct config, field)

static const struct config_key {
    const char *name;
    unsigned sections;
    size_t offset;
    bool (*set)(const struct assignment *set);
    const char *example;
} keys[] = {
    {"heap_size", ANY_RULE(heap_size), set_size, "90%"},
    {"alloc_percent", ANY_RULE(alloc_share), set_percent, "100"},
    {"pointer_mode", ANY_RULE(pointer_bits), set_pointer_mode, "auto"},
    {"host_memory_size", ANY_RULE(host_memory_size), set_size, "64G"},
    {"match_id", DEVICE(match_ids), set_ids, "0000:65:00.0"},
    {"match_name", DEVICE(match_name), set_text, "*H100*"},
    {"match_vendor", DEVICE(match_vendor), set_text, "NVIDIA*"},
    {"match_user", DEVICE(users), set_users, "alice, bob"},
    {"match_group", DEVICE(groups), set_groups, "students"},
    {"same_as", DEVICE(same_as), set_same_as, "0000:65:00.0"},
    {"probe_timeout", DAEMON(probe_timeout_ms), set_duration, "30s"},
    {"verify_timeout", DAEMON(verify_timeout_ms), set_duration, "10m"},
    {"max_ttl", DAEMON(max_ttl_ms), set_duration, "1d"},
    {"reservations", DAEMON(admins_reserve), set_reservations, "admins"},
};

static const struct config_key *find_key(const char *name)
{
    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (strcasecmp(key->name, name) == 0)
            return key;
    return nullptr;
}

static bool refuse_unknown(const struct cursor *cursor, const char *name)
{
    struct guess guess = {.typed = name};
    char choices[256] = "";

    for (const struct config_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        size_t used = strlen(choices);

        guess_offer(&guess, key->name);
        if (cursor->section == SECTION_NONE || key->sections & cursor->section)
            snprintf(choices + used, sizeof(choices) - used, "%s%s", used ? ", " : "", key->name);
    }
    if (guess.best)
        return refuse(&cursor->place, "unknown key " QUOTED "; did you mean %s?", name, guess.best);
    return refuse(&cursor->place, "unknown key " QUOTED "; write one of %s", name, choices);
}

static const char *home_of(const struct config_key *key)
{
    if (key->sections == SECTION_DAEMON)
        return "[daemon]";
    return key->sections == SECTION_DEVICE ? "[device NAME]" : "[defaults] or [device NAME]";
}

/* In "a; b", b may be a comment or a second item. Several plain words are a comment. */
static bool may_continue_list(const struct ini_setting *setting)
{
    const char *rest = setting->after_semicolon;

    if (!rest || !setting->semicolon_touches)
        return false;

    const char *after_word = rest + strcspn(rest, " ,;#");
    return after_word > rest &&
           (strchr(",;#", after_word[strspn(after_word, " ")]) || strchr(rest, '*'));
}

bool key_assign(struct cursor *cursor, const struct ini_setting *setting)
{
    const struct config_key *key = find_key(setting->key);

    if (!key)
        return refuse_unknown(cursor, setting->key);
    if (!(key->sections & cursor->section))
        return refuse(&cursor->place, "%s %s; put it under %s", key->name,
                      cursor->section == SECTION_NONE ? "stands outside any section"
                                                      : "does not belong in this section",
                      home_of(key));
    if (!*setting->value)
        return refuse(&cursor->place,
                      "%s has no value; write one, as in %s = %s, or remove the line", key->name,
                      key->name, key->example);
    if (starts_with(key->name, "match_") && may_continue_list(setting))
        return refuse(&cursor->place,
                      "%s = \"%.80s; %.80s\" is ambiguous, since ; starts a comment; %s, or start "
                      "the comment with #",
                      key->name, setting->value, setting->after_semicolon,
                      key->set == set_text ? "give each pattern a section of its own"
                                           : "put commas in a list");

    char *holder = cursor->rule ? (char *)cursor->rule : (char *)cursor->config;
    return key->set(&(struct assignment){cursor, key->name, setting->value,
                                         setting->after_semicolon, holder + key->offset});
}
