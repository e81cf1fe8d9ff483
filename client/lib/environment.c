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

bool environment_lists(const char *name, const char *entry)
{
    size_t length = strlen(entry);

    for (const char *at = getenv(name); at && *at; at += *at == ':') {
        size_t span = strcspn(at, ":");

        if (span == length && memcmp(at, entry, length) == 0)
            return true;
        at += span;
    }
    return false;
}

bool environment_prepend(const char *name, const char *entry, struct fault *fault)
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
    if (asprintf(&joined, "%s:%s", entry, rest) < 0)
        return fail_no_memory(fault);

    bool set = environment_set(name, joined, fault);
    free(joined);
    return set;
}

const char *environment_reservation(void)
{
    const char *id = secure_getenv(RESERVATION_VARIABLE);

    return id && *id ? id : NULL;
}
