/* Finds the match_user and match_group rules that apply to a user. */
#pragma once

#include "daemon/devices/config.h"

struct user {
    uint64_t uid;
    int_list groups;
};

/* A rule's mention of a user, or if it names no user, of a group. */
struct rule_mention {
    uint32_t id;
    uint32_t rule : 31;
    uint32_t is_group : 1;
};

/* A query asks about one user for each device in turn, so the last answer is kept. */
struct rulebook {
    const struct config *config;
    LIST_OF(struct rule_mention) mentions; /* far less to scan than the rules themselves */
    struct user last; /* its groups are nullptr until someone has been asked about */
    int_list about_last;
};

struct rulebook rulebook_make(const struct config *config);

/* Their indices among the config's rules, in order. The list lasts until the next call. */
int_list rulebook_about(struct rulebook *rulebook, const struct user *user);

void rulebook_clear(struct rulebook *rulebook);

/* The caller frees the copy's groups. */
struct user user_copy(const struct user *user);
