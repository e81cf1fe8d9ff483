/* The admin's configuration, as values. daemon/config reads it from files. */
#pragma once

#include "daemon/base/memory.h"

/* Where a key was set, as "file:line". nullptr if it was not. */
typedef const char *origin;

struct size_setting {
    origin origin;
    enum {
        SIZE_AUTO,
        SIZE_SHARE,
        SIZE_BYTES
    } form;
    uint64_t value;
};

struct number_setting {
    origin origin;
    uint64_t value;
};

struct settings {
    struct size_setting heap_size;
    struct number_setting alloc_share;    /* alloc_percent, as a share of SHARE_WHOLE */
    struct number_setting pointer_bits;   /* pointer_mode: 32, 64, or 0 for auto */
    struct size_setting host_memory_size; /* a share is one of the host's memory */
};

/* The users or the groups that a rule names. */
struct name_list {
    string_list names;
    int_list ids; /* of those names that the system knows */
};

/* One [defaults] or [device NAME] section. A match key that was not given is nullptr or empty. */
struct rule {
    const char *title; /* the section's header, such as "[device students]" */
    origin origin;
    bool is_defaults;
    /* Shell patterns, matched without regard to letter case. */
    string_list match_ids; /* any one of them */
    const char *match_name;
    const char *match_vendor;
    struct name_list users;
    struct name_list groups;
    /* The device that match_id names is this other device, seen through a second driver. */
    const char *same_as;
    struct settings settings;
};

struct config {
    struct arena arena;
    LIST_OF(struct rule) rules; /* in the order read */
    /* [daemon] */
    uint64_t probe_timeout_ms;
    uint64_t verify_timeout_ms;
    uint64_t max_ttl_ms;
    bool admins_reserve;  /* reservations = admins */
    string_list warnings; /* each as "file:line: what is wrong" */
    size_t unknown_names; /* how many of them are about users and groups that the system lacks */
};

static inline bool rule_is_per_user(const struct rule *rule)
{
    return rule->users.names.count > 0 || rule->groups.names.count > 0;
}

static inline bool ids_contain(int_list ids, uint64_t id)
{
    EACH (each, ids)
        if (*each == id)
            return true;
    return false;
}
