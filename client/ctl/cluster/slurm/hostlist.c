#include "client/ctl/cluster/slurm/hostlist.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* More than any list of device files. */
#define NAMES_MAX 4096

struct range {
    unsigned long first, last;
    int width;
};

struct expansion {
    char name[PATH_MAX];
    size_t names_left;
    name_visitor *visit;
    void *context;
};

static bool expand(struct expansion *expansion, size_t used, const char *rest, const char *end);

/* Moves past a bracket or comma, and the "7" or "01-16" after it. The first gives the width. */
static bool take_range(const char **text, struct range *range)
{
    const char *start = *text + 1;
    char *after;

    range->first = strtoul(start, &after, 10);
    range->width = (int)(after - start);
    range->last = *after == '-' ? strtoul(after + 1, &after, 10) : range->first;
    *text = after;
    return isdigit((unsigned char)*start) && range->first <= range->last && range->last <= INT_MAX;
}

static bool expand_range(struct expansion *expansion, size_t used, struct range range,
                         const char *rest, const char *end)
{
    for (unsigned long number = range.first; number <= range.last; number++) {
        size_t room = sizeof(expansion->name) - used;
        size_t length =
            (size_t)snprintf(expansion->name + used, room, "%0*lu", range.width, number);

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
    struct range range;
    for (const char *at = bracket; closing && at != closing;)
        if (!take_range(&at, &range) || (*at != ',' && at != closing) ||
            !expand_range(expansion, used + plain, range, closing + 1, end))
            return false;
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

/* Whether the `length` digits that start `name` are in one of the ranges that follow `bracket`. */
static bool ranges_hold(const char *bracket, const char *name, int length)
{
    unsigned long number = 0;
    struct range range;

    for (int i = 0; i < length; i++)
        number = number * 10 + (unsigned long)(name[i] - '0');
    for (const char *at = bracket; (at == bracket || *at == ',') && take_range(&at, &range);)
        if (number >= range.first && number <= range.last &&
            (length == range.width || (length > range.width && *name != '0')))
            return true;
    return false;
}

static bool item_holds(const char *item, const char *end, const char *name)
{
    for (; item < end && *item != '['; item++)
        if (*item != *name++)
            return false;
    if (item == end)
        return !*name;

    const char *closing = memchr(item, ']', (size_t)(end - item));
    for (int length = 1; closing && isdigit((unsigned char)name[length - 1]); length++)
        if (ranges_hold(item, name, length) && item_holds(closing + 1, end, name + length))
            return true;
    return false;
}

/* Text that a user wrote can appear here as many huge lists, so none is expanded. */
bool hostlist_contains(const char *list, const char *name)
{
    for (const char *end; *list; list = end + (*end == ',')) {
        end = item_end(list);
        if (item_holds(list, end, name))
            return true;
    }
    return false;
}
