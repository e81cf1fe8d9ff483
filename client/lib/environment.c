#include "client/lib/environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/raw_reply.h"
#include "proto/text.h"

/* Longer than any that we hand out. */
#define VARIABLE_MOST 64

bool environment_matches(string_map wanted)
{
    EACH (variable, wanted)
        if (!same_text(getenv(variable->name), variable->value))
            return false;
    return true;
}

static bool is_driver_variable(const char *entry)
{
    return starts_with(entry, DRIVER_VARIABLE_PREFIX) && strchr(entry, '=') &&
           strlen(entry) < VARIABLE_MOST && text_is_printable(entry);
}

bool environment_read_driver_variables(string_map *variables)
{
    size_t count = 0;

    for (char **entry = environ; entry && *entry; entry++)
        count += is_driver_variable(*entry);
    *variables = (string_map){calloc(count + 1, sizeof(*variables->items) + VARIABLE_MOST), 0};
    for (char **entry = environ; variables->items && variables->count < count && *entry; entry++) {
        if (!is_driver_variable(*entry))
            continue;

        char *text = (char *)&variables->items[count] + variables->count * VARIABLE_MOST;
        snprintf(text, VARIABLE_MOST, "%s", *entry);

        const char *name = strsep(&text, "=");
        variables->items[variables->count++] = (struct variable_value){name, text};
    }
    return variables->items;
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

static const char *find_in_list(const char *list, const char *separator, const char *entry)
{
    size_t length = strlen(entry);

    for (const char *at = list; at && *at; at += *at != '\0') {
        size_t span = strcspn(at, separator);

        if (span == length && memcmp(at, entry, length) == 0)
            return at;
        at += span;
    }
    return nullptr;
}

bool environment_lists(const char *name, const char *entry)
{
    return find_in_list(getenv(name), ":", entry);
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

bool environment_remove(const char *name, const char *entry, struct fault *fault)
{
    const char *list = getenv(name);
    const char *found = find_in_list(list, ":", entry);
    char *rest;

    if (!found)
        return true;

    const char *after = found + strlen(entry);

    /* One of the colons beside it goes too. */
    if (*after)
        after++;
    else if (found > list)
        found--;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): nothing is found in no list */
    if (asprintf(&rest, "%.*s%s", (int)(found - list), list, after) < 0)
        return fail_no_memory(fault);

    bool set = environment_set(name, *rest ? rest : nullptr, fault);
    free(rest);
    return set && environment_remove(name, entry, fault);
}

/* The device may have had another id when the variable was set. */
bool environment_shows(const struct devices_reply *table, const char *id)
{
    const char *list = secure_getenv(DEVICES_VARIABLE);

    if (!list || !*list || find_in_list(list, ",", id))
        return true;
    EACH (alias, table->aliases)
        if (same_text(alias->device, id) && find_in_list(list, ",", alias->name))
            return true;
    return false;
}

const char *environment_reservation(void)
{
    const char *id = secure_getenv(RESERVATION_VARIABLE);

    return id && *id ? id : nullptr;
}
