#include "client/ctl/cluster/exposition.h"

#include <inttypes.h>

static struct family begin(FILE *out, const char *type, const char *name, const char *help)
{
    fprintf(out, "# HELP gpumem_%s %s\n# TYPE gpumem_%s %s\n", name, help, name, type);
    return (struct family){out, name};
}

struct family gauge(FILE *out, const char *name, const char *help)
{
    return begin(out, "gauge", name, help);
}

struct family counter(FILE *out, const char *name, const char *help)
{
    return begin(out, "counter", name, help);
}

static void print_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            putc('\\', out);
        putc(*text == '\n' ? 'n' : *text, out);
    }
}

static void print_series(struct family family, const char *const labels[])
{
    char separator = '{';

    fprintf(family.out, "gpumem_%s", family.name);
    for (; labels[0]; labels += 2) {
        if (!labels[1])
            continue;
        fprintf(family.out, "%c%s=\"", separator, labels[0]);
        print_escaped(family.out, labels[1]);
        putc('"', family.out);
        separator = ',';
    }
    fputs(separator == ',' ? "} " : " ", family.out);
}

void sample(struct family family, maybe_u64 value, const char *const labels[])
{
    if (!value.known)
        return;
    print_series(family, labels);
    fprintf(family.out, "%" PRIu64 "\n", value.value);
}

void sample_seconds(struct family family, maybe_u64 milliseconds, const char *const labels[])
{
    if (!milliseconds.known)
        return;
    print_series(family, labels);
    fprintf(family.out, "%" PRIu64 ".%03" PRIu64 "\n", milliseconds.value / 1000,
            milliseconds.value % 1000);
}
