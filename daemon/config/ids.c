#include "daemon/config/ids.h"

#include <strings.h>

#include "proto/uuid.h"

/* No device's id or name comes near this. */
#define PATTERN_MAX 4096

#define SEPARATORS " ,;|\"'()"
#define NOT_AN_ID                                                                                  \
    QUOTED " is not a device's id; write the whole id, UUID or PCI address that gpumemctl status " \
           "or nvidia-smi -L shows, or for a model use match_name"

bool pattern_check_length(const char *pattern, const struct place *place)
{
    return strlen(pattern) <= PATTERN_MAX ||
           refuse(place, QUOTED " is longer than %d bytes; write a shorter pattern", pattern,
                  PATTERN_MAX);
}

/* A comma between brackets belongs to the pattern. */
static size_t word_length(const char *text)
{
    const char *at = text;

    for (bool inside = false; *at && (inside || !strchr(SEPARATORS, *at)); at++)
        inside = *at == '[' || (inside && *at != ']');
    return (size_t)(at - text);
}

/* Every id is a UUID, a PCI address, or words with dashes between them. */
static bool may_be_id(const char *word)
{
    if (strpbrk(word, "*?["))
        return true;
    if (strncasecmp(word, "GPU-", 4) == 0 || strncasecmp(word, "MIG-", 4) == 0)
        return strlen(word + 4) == UUID_LENGTH;
    return strchr(word, '-') || (strchr(word, ':') && strchr(word, '.'));
}

bool ids_add(string_list *ids, const char *list, struct config *config, const struct place *place)
{
    /* nvidia-smi -L prints "GPU 0: NAME (UUID: GPU-...)". */
    const char *label = strcasestr(list, "UUID:");
    const char *at = label ? label + strlen("UUID:") : list;

    for (size_t length; *(at += strspn(at, SEPARATORS)); at += length) {
        length = word_length(at);
        *ARENA_APPEND(&config->arena, *ids) =
            memcpy(arena_calloc(&config->arena, length + 1, 1), at, length);
    }
    EACH (id, *ids) {
        if (!pattern_check_length(*id, place))
            return false;
        if (strlen(*id) < UUID_LENGTH && strspn(*id, "0123456789-") == strlen(*id))
            return refuse(place,
                          QUOTED " names a device by its index, which can change; write the id, "
                                 "UUID or PCI address that gpumemctl status or nvidia-smi -L shows",
                          list);
        if (!may_be_id(*id) && ids->count > 1)
            return refuse(place, "in " QUOTED ", " NOT_AN_ID, list, *id);
        if (!may_be_id(*id))
            warn_at(place, config, NOT_AN_ID, *id);
    }
    return ids->count > 0 || refuse(place, NOT_AN_ID, list);
}
