/* Prometheus's text format, version 0.0.4. */
#pragma once

#include <stdio.h>

#include "proto/basics.h"

/* The family that samples are being added to. */
struct metric_family {
    FILE *out;
    const char *name;
};

/* Each begins the family gpumem_NAME. */
struct metric_family gauge(FILE *out, const char *name, const char *help);
struct metric_family counter(FILE *out, const char *name, const char *help);

/* Pairs of a name and a value. A label whose value is nullptr is left out. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define NO_LABELS ((const char *const[]){nullptr})

/* An unknown value gives no sample. */
void sample(struct metric_family family, maybe_u64 value, const char *const labels[]);
void sample_seconds(struct metric_family family, maybe_u64 milliseconds,
                    const char *const labels[]);
