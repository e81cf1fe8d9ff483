#include "daemon/devices/rulebook.h"

#include <stdlib.h>

static bool holds(int_list ids, uint64_t id)
{
    EACH (each, ids)
        if (*each == id)
            return true;
    return false;
}

static bool rule_matches_person(const struct rule *rule, const struct person *person)
{
    bool group = rule->groups.names.count == 0;

    EACH (id, rule->groups.ids)
        group = group || holds(person->groups, *id);
    return group && (rule->users.names.count == 0 || holds(rule->users.ids, person->uid));
}

static bool is_last(const struct rulebook *rulebook, const struct person *person)
{
    const struct person *last = &rulebook->last;
    bool same = last->groups.items && last->uid == person->uid &&
                last->groups.count == person->groups.count;

    for (size_t i = 0; same && i < last->groups.count; i++)
        same = last->groups.items[i] == person->groups.items[i];
    return same;
}

int_list rulebook_about(struct rulebook *rulebook, const struct person *person)
{
    const struct config *config = rulebook->config;

    if (is_last(rulebook, person))
        return rulebook->about_last;
    free(rulebook->last.groups.items);
    rulebook->last = person_copy(person);
    rulebook->about_last.count = 0;
    EACH (rule, config->rules)
        if (rule_is_personal(rule) && rule_matches_person(rule, person))
            *APPEND(rulebook->about_last) = (uint64_t)(rule - config->rules.items);
    return rulebook->about_last;
}

void rulebook_clear(struct rulebook *rulebook)
{
    free(rulebook->last.groups.items);
    free(rulebook->about_last.items);
    *rulebook = (struct rulebook){.config = rulebook->config};
}

struct person person_copy(const struct person *person)
{
    struct person copy = {.uid = person->uid};

    copy.groups.items = xcalloc(person->groups.count, sizeof(*copy.groups.items));
    EACH (group, person->groups)
        copy.groups.items[copy.groups.count++] = *group;
    return copy;
}
