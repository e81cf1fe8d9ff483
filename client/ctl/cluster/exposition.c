#include "client/ctl/cluster/exposition.h"

#include <inttypes.h>

static struct metric_family begin(FILE *out, const char *type, const char *name, const char *help)
{
    fprintf(out, "# HELP gpumem_%s %s\n# TYPE gpumem_%s %s\n", name, help, name, type);
    return (struct metric_family){out, name};
}

struct metric_family gauge(FILE *out, const char *name, const char *help)
{
    return begin(out, "gauge", name, help);
}

struct metric_family counter(FILE *out, const char *name, const char *help)
{
    return begin(out, "counter", name, help);
}

static void print_escaped(FILE *out, const char *text)
{
    for (;;) {
        text += fwrite_unlocked(text, 1, strcspn(text, "\\\"\n"), out);
        if (!*text || ferror_unlocked(out))
            return;
        putc_unlocked('\\', out);
        putc_unlocked(*text == '\n' ? 'n' : *text, out);
        text++;
    }
}

/* A full ledger has a quarter of a million labels, which is too many for fprintf. */
static void print_series(struct metric_family family, const char *const labels[])
{
    char separator = '{';

    fputs_unlocked("gpumem_", family.out);
    fputs_unlocked(family.name, family.out);
    for (; labels[0]; labels += 2) {
        if (!labels[1])
            continue;
        putc_unlocked(separator, family.out);
        fputs_unlocked(labels[0], family.out);
        fputs_unlocked("=\"", family.out);
        print_escaped(family.out, labels[1]);
        putc_unlocked('"', family.out);
        separator = ',';
    }
    fputs_unlocked(separator == ',' ? "} " : " ", family.out);
}

void sample(struct metric_family family, maybe_u64 value, const char *const labels[])
{
    if (!value.known)
        return;
    print_series(family, labels);
    fprintf(family.out, "%" PRIu64 "\n", value.value);
}

void sample_seconds(struct metric_family family, maybe_u64 milliseconds, const char *const labels[])
{
    if (!milliseconds.known)
        return;
    print_series(family, labels);
    fprintf(family.out, "%" PRIu64 ".%03" PRIu64 "\n", milliseconds.value / 1000,
            milliseconds.value % 1000);
}
