/* Finds the match_user and match_group rules that apply to a user. */
#pragma once

#include "daemon/devices/config.h"

struct user {
    uint64_t uid;
    int_list groups;
};

/* A query asks about one user for each device in turn, so the last answer is kept. */
struct rulebook {
    const struct config *config;
    struct user last; /* its groups are NULL until someone has been asked about */
    int_list about_last;
};

/* Their indices among the config's rules, in order. The list lasts until the next call. */
int_list rulebook_about(struct rulebook *rulebook, const struct user *user);

void rulebook_clear(struct rulebook *rulebook);

/* The caller frees the copy's groups. */
struct user user_copy(const struct user *user);
