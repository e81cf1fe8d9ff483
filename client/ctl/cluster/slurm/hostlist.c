#include "client/ctl/cluster/slurm/hostlist.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* More than the nodes of any cluster. A job's name can pose as a list, so the work is bounded. */
#define NAMES_MAX 262144

struct expansion {
    char name[PATH_MAX];
    size_t names_left;
    name_visitor *visit;
    void *context;
};

static bool expand(struct expansion *expansion, size_t used, const char *rest, const char *end);

/* `range` starts with "7" or "01-16", whose first number gives the width. Moves it past that. */
static bool expand_range(struct expansion *expansion, size_t used, const char **range,
                         const char *rest, const char *end)
{
    char *after;
    unsigned long first = strtoul(*range, &after, 10);
    int width = (int)(after - *range);
    unsigned long last = *after == '-' ? strtoul(after + 1, &after, 10) : first;

    if (!isdigit((unsigned char)**range) || last < first || last > INT_MAX)
        return false;
    *range = after;
    for (unsigned long number = first; number <= last; number++) {
        size_t room = sizeof(expansion->name) - used;
        size_t length = (size_t)snprintf(expansion->name + used, room, "%0*lu", width, number);

        if (length >= room || !expand(expansion, used + length, rest, end))
            return false;
    }
    return true;
}

/* Visits the names that start with the `used` bytes built so far and go on as `rest` says. */
static bool expand(struct expansion *expansion, size_t used, const char *rest, const char *end)
{
    const char *bracket = memchr(rest, '[', (size_t)(end - rest));
    size_t plain = (size_t)((bracket ? bracket : end) - rest);

    if (used + plain >= sizeof(expansion->name))
        return false;
    memcpy(expansion->name + used, rest, plain);
    expansion->name[used + plain] = '\0';
    if (!bracket)
        return expansion->names_left-- > 0 && expansion->visit(expansion->name, expansion->context);

    const char *closing = memchr(bracket, ']', (size_t)(end - bracket));
    const char *range = bracket;
    while (closing && range != closing) {
        range++;
        if (!expand_range(expansion, used + plain, &range, closing + 1, end) ||
            (*range != ',' && range != closing))
            return false;
    }
    return closing;
}

/* The next comma outside brackets, or the end. */
static const char *item_end(const char *list)
{
    for (bool inside = false; *list && (inside || *list != ','); list++)
        inside = *list == '[' || (inside && *list != ']');
    return list;
}

bool hostlist_each(const char *list, name_visitor *visit, void *context)
{
    struct expansion expansion = {.names_left = NAMES_MAX, .visit = visit, .context = context};

    while (*list) {
        const char *end = item_end(list);

        if (end > list && !expand(&expansion, 0, list, end))
            return false;
        list = end + (*end == ',');
    }
    return true;
}

struct search {
    const char *wanted;
    bool found;
};

static bool keep_searching(const char *name, void *context)
{
    struct search *search = context;

    search->found = same_text(name, search->wanted);
    return !search->found;
}

bool hostlist_contains(const char *list, const char *name)
{
    struct search search = {name, false};

    hostlist_each(list, keep_searching, &search);
    return search.found;
}
