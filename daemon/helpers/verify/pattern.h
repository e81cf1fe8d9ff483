/*
 * Writes test words across buffers and reads them back. No two in a process are alike, so an
 * address that wraps, or two buffers that share memory, overwrite one with another.
 *
 * Kernels write and check a word in every page of a CPU device's buffer, since the system commits
 * those page by page, and a word in every MiB of any other, since GPU drivers commit a buffer
 * whole. The last word is always one of them. The host reads and writes 33, evenly spread.
 */
#pragma once

#include "daemon/helpers/verify/session.h"

struct pattern {
    struct session session;
    cl_kernel write, check;
    cl_mem mismatches; /* where the checking kernel counts */
    cl_uint stride;    /* between test words, in words */
    cl_uint next;      /* the number of the next test word */
};

struct test_buffer {
    cl_mem memory;
    cl_uint count;  /* of test words */
    cl_uint offset; /* of the first, in words */
    cl_uint first;  /* the first one's number */
};

bool pattern_open(struct pattern *pattern, const struct proof_task *task, struct fault *fault);

/* Creates a buffer of at least four bytes, and has a kernel write its test words. */
bool pattern_write(struct pattern *pattern, uint64_t size, struct test_buffer *buffer,
                   struct fault *fault);

/* Whether the host and a kernel both read the test words back. It overwrites some. */
bool pattern_check(struct pattern *pattern, const struct test_buffer *buffer, struct fault *fault);
