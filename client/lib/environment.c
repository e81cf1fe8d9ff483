#include "client/lib/environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/answer.h"

bool environment_matches(string_map wanted)
{
    EACH (variable, wanted)
        if (!same_text(getenv(variable->name), variable->value))
            return false;
    return true;
}

bool environment_set(const char *name, const char *value, struct fault *fault)
{
    /* A needless change would race with other threads' reading for nothing. */
    if (same_text(getenv(name), value) || (value ? setenv(name, value, true) : unsetenv(name)) == 0)
        return true;
    return fail(fault, FAULT_SYSTEM_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

bool environment_apply(string_map wanted, struct fault *fault)
{
    EACH (variable, wanted)
        if (!environment_set(variable->name, variable->value, fault))
            return false;
    return true;
}

static bool list_holds(const char *list, const char *separator, const char *entry)
{
    size_t length = strlen(entry);

    for (const char *at = list; at && *at; at += *at != '\0') {
        size_t span = strcspn(at, separator);

        if (span == length && memcmp(at, entry, length) == 0)
            return true;
        at += span;
    }
    return false;
}

bool environment_lists(const char *name, const char *entry)
{
    return list_holds(getenv(name), ":", entry);
}

static bool add_to_list(const char *name, const char *entry, bool first, struct fault *fault)
{
    const char *rest = getenv(name);
    char *joined;

    if (strchr(entry, ':'))
        return fail(fault, FAULT_SYSTEM_FAILURE, "%s cannot hold %s, since it has a colon", name,
                    entry);
    if (environment_lists(name, entry))
        return true;
    if (!rest || !*rest)
        return environment_set(name, entry, fault);
    if (asprintf(&joined, "%s:%s", first ? entry : rest, first ? rest : entry) < 0)
        return fail_no_memory(fault);

    bool set = environment_set(name, joined, fault);
    free(joined);
    return set;
}

bool environment_prepend(const char *name, const char *entry, struct fault *fault)
{
    return add_to_list(name, entry, true, fault);
}

bool environment_append(const char *name, const char *entry, struct fault *fault)
{
    return add_to_list(name, entry, false, fault);
}

bool environment_shows(const char *id)
{
    const char *list = secure_getenv(DEVICES_VARIABLE);

    return !list || !*list || list_holds(list, ",", id);
}

const char *environment_reservation(void)
{
    const char *id = secure_getenv(RESERVATION_VARIABLE);

    return id && *id ? id : NULL;
}
