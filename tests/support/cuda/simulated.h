/*
 * A simulated libcuda.so.1. It runs nothing, but takes memory from simulated cards as driver 580
 * does on an H100; checks.py passes on both. Its numbers are cuda.h's, not taken from the product.
 */
#pragma once

#include "tests/support/sim/card.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

#define DEVICES_MAX 8

struct context {
    int device;
    int references;
    size_t stack_size;
    uint64_t overhead;
};

/* Every kind of allocation. Its address is its handle, or its device pointer. */
struct block {
    uint64_t size;
    uint64_t on_card;
    int device;
    int references;
    struct context *context; /* which frees it when it ends */
    struct block *page;      /* the one that a small block lies in */
    struct pool *pool;
    bool in_graph;
    struct block *prev, *next;
};

extern json_object *description;
extern thread_local struct context *current;

/* Changes what this process has on the card. */
bool take(int device, int64_t size);

int block_new(struct block **made, int device, uint64_t size, uint64_t on_card);
void block_drop(struct block *block);
void blocks_drop_all(const struct context *context);
void pool_take_back(struct block *block, void *stream);

static inline uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

int enter(void);
void leave(const int *refusal);

/* Begins each entry point. One call runs at a time, and none before cuInit or after a fork. */
#define ENTER                                              \
    __attribute__((cleanup(leave))) int refusal = enter(); \
    if (refusal)                                           \
    return refusal

#define ENTER_CONTEXT                   \
    ENTER;                              \
    if (!current || !current->overhead) \
    return INVALID_CONTEXT
