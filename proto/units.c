#include "proto/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define SECOND UINT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct unit {
    uint64_t scale;
    const char *spellings[6]; /* the first is the one printed */
};

static const struct unit size_units[] = {
    {GIB * MIB, {"PiB", "P", "PB", "Pi"}},
    {GIB * KIB, {"TiB", "T", "TB", "Ti"}},
    {GIB, {"GiB", "G", "GB", "Gi"}},
    {MIB, {"MiB", "M", "MB", "Mi"}},
    {KIB, {"KiB", "K", "KB", "Ki"}},
    {1, {"B", "byte", "bytes"}},
    {},
};

static const struct unit time_units[] = {
    {DAY, {"d", "day", "days"}},
    {HOUR, {"h", "hr", "hour", "hours"}},
    {MINUTE, {"m", "min", "minute", "minutes"}},
    {SECOND, {"s", "sec", "second", "seconds", ""}},
    {1, {"ms"}},
    {},
};

static const struct unit percent_units[] = {{SHARE_WHOLE / 100, {"%", ""}}, {}};

static const char digits[] = "0123456789";

static uint64_t find_scale(const struct unit *units, const char *name)
{
    for (const struct unit *unit = units; unit->scale; unit++)
        for (size_t i = 0; i < COUNT_OF(unit->spellings) && unit->spellings[i]; i++)
            if (strcasecmp(name, unit->spellings[i]) == 0)
                return unit->scale;
    return 0;
}

/* Skips spaces, and the no-break ones that word processors put before a unit. */
static const char *skip_spaces(const char *text)
{
    for (;;) {
        text += strspn(text, " \t");
        if (strncmp(text, "\u00a0", 2) == 0)
            text += 2;
        else if (strncmp(text, "\u202f", 3) == 0)
            text += 3;
        else
            return text;
    }
}

/* A decimal number and a unit. strtod would follow the locale, round, and take "0x1p4". */
static const char *parse_quantity(const char *text, const struct unit *units, const char *advice,
                                  uint64_t *result)
{
    size_t n_whole = strspn(text, digits);
    const char *fraction = text + n_whole + (text[n_whole] == '.');
    size_t n_fraction = strspn(fraction, digits);

    if (fraction[n_fraction] == ',')
        return "a comma is ambiguous; write a decimal point, and no thousands separator";

    uint64_t scale = find_scale(units, skip_spaces(fraction + n_fraction));
    if (n_whole + n_fraction == 0 || scale == 0)
        return advice;

    uint64_t whole = 0;
    uint64_t part = 0;
    for (size_t i = 0; i < n_whole; i++)
        whole = add_capped(mul_capped(whole, 10), (uint64_t)(text[i] - '0'));
    for (size_t i = n_fraction; i-- > 0;)
        part = (part + (uint64_t)(fraction[i] - '0') * scale) / 10;
    *result = add_capped(mul_capped(whole, scale), part);
    return *result > WIRE_INT_MAX ? "the number is too large; write a smaller one" : nullptr;
}

const char *parse_size(const char *text, uint64_t *bytes)
{
    bool bare = *text && text[strspn(text, "0123456789.")] == '\0';

    return parse_quantity(text, size_units,
                          bare ? "a size needs a unit; write it as 12G, 512 MiB or 4096B"
                               : "this is not a size; write it as 12G, 1.5 GiB or 512 MB",
                          bytes);
}

const char *parse_percent(const char *text, uint64_t *share)
{
    static const char advice[] = "write a percentage above 0 and at most 100, such as 90%";
    const char *error = parse_quantity(text, percent_units, advice, share);

    return !error && (*share == 0 || *share > SHARE_WHOLE) ? advice : error;
}

const char *parse_duration(const char *text, uint64_t *milliseconds)
{
    return parse_quantity(text, time_units, "this is not a time; write it as 30s, 5m, 2h or 1d",
                          milliseconds);
}

/* The largest unit that `value` reaches, or else the smallest. */
static const struct unit *unit_for(const struct unit *unit, uint64_t value)
{
    while (unit->scale > value && unit[1].scale)
        unit++;
    return unit;
}

static struct short_text format_decimal(uint64_t value, const struct unit *unit, const char *gap)
{
    struct short_text out;
    uint64_t hundredths = value % unit->scale * 100 / unit->scale;
    int end = snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%02" PRIu64, value / unit->scale,
                       hundredths);

    end -= hundredths == 0 ? 3 : hundredths % 10 == 0;
    snprintf(out.text + end, sizeof(out.text) - (size_t)end, "%s%s", gap, unit->spellings[0]);
    return out;
}

struct short_text format_size(uint64_t bytes)
{
    return format_decimal(bytes, unit_for(size_units, bytes), " ");
}

struct short_text format_percent(uint64_t share)
{
    return format_decimal(share, percent_units, "");
}

struct short_text format_duration(uint64_t milliseconds)
{
    struct short_text out;
    const struct unit *unit = unit_for(time_units, milliseconds);
    uint64_t rest = unit->scale > SECOND ? milliseconds % unit->scale / unit[1].scale : 0;
    int end = snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", milliseconds / unit->scale,
                       unit->spellings[0]);

    if (rest > 0)
        snprintf(out.text + end, sizeof(out.text) - (size_t)end, " %" PRIu64 "%s", rest,
                 unit[1].spellings[0]);
    return out;
}
