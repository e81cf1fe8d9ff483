#include "daemon/devices/rulebook.h"

#include <stdlib.h>

struct rulebook rulebook_make(const struct config *config)
{
    struct rulebook rulebook = {.config = config};

    EACH (rule, config->rules) {
        bool is_group = rule->users.names.count == 0;

        EACH (id, is_group ? rule->groups.ids : rule->users.ids)
            *APPEND(rulebook.mentions) = (struct rule_mention){
                (uint32_t)*id, (uint32_t)(rule - config->rules.items), is_group};
    }
    return rulebook;
}

static bool rule_matches_user(const struct rule *rule, const struct user *user)
{
    bool group = rule->groups.names.count == 0;

    EACH (id, rule->groups.ids)
        group = group || ids_contain(user->groups, *id);
    return group && (rule->users.names.count == 0 || ids_contain(rule->users.ids, user->uid));
}

static bool is_last(const struct rulebook *rulebook, const struct user *user)
{
    const struct user *last = &rulebook->last;
    bool same =
        last->groups.items && last->uid == user->uid && last->groups.count == user->groups.count;

    for (size_t i = 0; same && i < last->groups.count; i++)
        same = last->groups.items[i] == user->groups.items[i];
    return same;
}

int_list rulebook_about(struct rulebook *rulebook, const struct user *user)
{
    uint64_t tried = UINT64_MAX;

    if (is_last(rulebook, user))
        return rulebook->about_last;
    free(rulebook->last.groups.items);
    rulebook->last = user_copy(user);
    rulebook->about_last.count = 0;
    EACH (mention, rulebook->mentions) {
        if (mention->rule == tried || !(mention->is_group ? ids_contain(user->groups, mention->id)
                                                          : mention->id == user->uid))
            continue;
        tried = mention->rule;
        if (rule_matches_user(&rulebook->config->rules.items[tried], user))
            *APPEND(rulebook->about_last) = tried;
    }
    return rulebook->about_last;
}

void rulebook_clear(struct rulebook *rulebook)
{
    free(rulebook->last.groups.items);
    free(rulebook->about_last.items);
    free(rulebook->mentions.items);
}

struct user user_copy(const struct user *user)
{
    struct user copy = {.uid = user->uid};

    copy.groups.items = xcalloc(user->groups.count, sizeof(*copy.groups.items));
    EACH (group, user->groups)
        copy.groups.items[copy.groups.count++] = *group;
    return copy;
}
