#include "daemon/config/names.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>

#include "proto/text.h"

/* One more is (uid_t)-1, which stands for no one. */
#define ID_MAX (UINT32_MAX - 1)

/* No system has a longer name, and some name services abort when asked about a huge one. */
#define NAME_LENGTH_MAX 256

struct name_reader {
    struct name_list *names;
    enum account_kind kind;
    struct config *config;
    const struct place *place;
};

static int look_up_user(const char *name, char *buffer, size_t size, maybe_u64 *id)
{
    struct passwd entry, *found = nullptr;
    int error = getpwnam_r(name, &entry, buffer, size, &found);

    *id = found ? known(found->pw_uid) : UNKNOWN;
    return error;
}

static int look_up_group(const char *name, char *buffer, size_t size, maybe_u64 *id)
{
    struct group entry, *found = nullptr;
    int error = getgrnam_r(name, &entry, buffer, size, &found);

    *id = found ? known(found->gr_gid) : UNKNOWN;
    return error;
}

static const struct {
    const char *noun;
    int (*look_up)(const char *name, char *buffer, size_t size, maybe_u64 *id);
} kinds[] = {
    [ACCOUNT_USER] = {"user", look_up_user},
    [ACCOUNT_GROUP] = {"group", look_up_group},
};

static maybe_u64 look_up(enum account_kind kind, const char *name)
{
    maybe_u64 id = UNKNOWN;
    int error = ERANGE;

    /* A group's entry lists its members, so it can be of any size. */
    for (size_t size = 4 * KIB; error == ERANGE && size <= 64 * MIB; size *= 4) {
        char *buffer = xcalloc(size, 1);

        error = kinds[kind].look_up(name, buffer, size, &id);
        free(buffer);
    }
    return id;
}

static void record(const struct name_reader *reader, const char *name, maybe_u64 id)
{
    struct arena *arena = &reader->config->arena;

    *ARENA_APPEND(arena, reader->names->names) = arena_strdup(arena, name);
    if (id.known) {
        *ARENA_APPEND(arena, reader->names->ids) = id.value;
        return;
    }
    reader->config->unknown_names++;
    warn_at(reader->place, reader->config,
            "the system knows no %s \"%s\"; correct the name, or reload once it does",
            kinds[reader->kind].noun, name);
}

static bool add_number(const struct name_reader *reader, const char *number)
{
    uint64_t id = strtoull(number, nullptr, 10);

    if (id > ID_MAX)
        return refuse(reader->place,
                      "the %s number " QUOTED " is too large; write at most %" PRIu32,
                      kinds[reader->kind].noun, number, ID_MAX);
    record(reader, number, known(id));
    return true;
}

static bool add_word(const struct name_reader *reader, const char *word)
{
    const char *noun = kinds[reader->kind].noun;

    if (word[strspn(word, "0123456789")] == '\0')
        return add_number(reader, word);
    if (strlen(word) > NAME_LENGTH_MAX)
        return refuse(reader->place, "a %s name has at most %d bytes; put commas between names",
                      noun, NAME_LENGTH_MAX);
    if (strpbrk(word, "*?[") || strchr("-!", word[0]))
        return refuse(reader->place,
                      QUOTED " is not a %s; write names or numbers with commas "
                             "between them, and no pattern",
                      word, noun);
    if (strchr("@%", word[0]))
        return refuse(reader->place, QUOTED " is not a %s; for a group, write match_group = %.80s",
                      word, noun, word + 1);
    record(reader, word, look_up(reader->kind, word));
    return true;
}

/* "domain users" is one name where the system knows it as one, and otherwise two. */
static bool add_phrase(const struct name_reader *reader, char *phrase)
{
    bool may_be_one = strchr(phrase, ' ') && strlen(phrase) <= NAME_LENGTH_MAX;
    maybe_u64 id = may_be_one ? look_up(reader->kind, phrase) : UNKNOWN;

    if (id.known) {
        record(reader, phrase, id);
        return true;
    }
    for (char *word; (word = strsep(&phrase, " "));)
        if (*word && !add_word(reader, word))
            return false;
    return true;
}

/* Takes what stands in quotes, or else before the next comma, semicolon or opening quote. */
static char *take_phrase(char **rest)
{
    char *start = *rest + strspn(*rest, ",; ");
    char *end = start;

    if (*start == '"' || *start == '\'') {
        end = strchrnul(start + 1, *start);
        start++;
    } else {
        while (!strchr(",;", *end) && !(end[0] == ' ' && (end[1] == '"' || end[1] == '\'')))
            end++;
    }
    *rest = end + (*end != '\0');
    *end = '\0';
    return text_trim(start);
}

static bool add_list(const struct name_reader *reader, char *list)
{
    size_t before = reader->names->names.count;

    while (*list)
        if (!add_phrase(reader, take_phrase(&list)))
            return false;
    return reader->names->names.count > before ||
           refuse(reader->place, "the list names no %s; write at least one",
                  kinds[reader->kind].noun);
}

/* Only a warning: whether a file loads must not depend on which accounts exist. */
static void check_comment(const struct name_reader *reader, char *comment)
{
    struct config scratch = {};
    struct name_list more = {};
    struct fault ignored;

    comment[strcspn(comment, "#")] = '\0';

    bool is_list = add_list(
        &(struct name_reader){&more, reader->kind, &scratch, &(struct place){"", 0, &ignored}},
        comment);
    if (is_list && scratch.unknown_names == 0 &&
        !ids_contain(reader->names->ids, more.ids.items[0]))
        warn_at(reader->place, reader->config,
                "the %s " QUOTED " is left out, since ; starts a comment; put commas in a "
                "list, or start the comment with #",
                kinds[reader->kind].noun, more.names.items[0]);
    arena_free(&scratch.arena);
}

bool names_add(struct name_list *names, enum account_kind kind, char *list, char *comment,
               struct config *config, const struct place *place)
{
    const struct name_reader reader = {names, kind, config, place};

    if (!add_list(&reader, list))
        return false;
    if (comment)
        check_comment(&reader, comment);
    return true;
}
