/* The small vocabulary that every part shares. */
#pragma once

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

/* The largest integer on the wire: every language's JSON reader holds it exactly. */
#define WIRE_INT_MAX (UINT64_C(1) << 53)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* A counted array. */
#define LIST_OF(type)        \
    struct {                 \
        typeof(type) *items; \
        size_t count;        \
    }

/* Declares `item` and points it at each element of a LIST_OF in turn. */
#define EACH(item, list)                               \
    for (typeof(*(list).items) *(item) = (list).items; \
         (item) && (item) < (list).items + (list).count; (item)++)

typedef LIST_OF(const char *) string_list;
typedef LIST_OF(uint64_t) int_list;

/* A figure that may be unknown. Zeroed memory reads as unknown, never as 0. */
typedef struct {
    bool known;
    uint64_t value;
} maybe_u64;

#define UNKNOWN ((maybe_u64){})

static inline maybe_u64 known(uint64_t value)
{
    return (maybe_u64){true, value};
}

static inline uint64_t value_or(maybe_u64 figure, uint64_t otherwise)
{
    return figure.known ? figure.value : otherwise;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Size arithmetic stops at its ends; it never wraps. */
static inline uint64_t add_capped(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t sub_capped(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t mul_capped(uint64_t a, uint64_t b)
{
    uint64_t product;
    return ckd_mul(&product, a, b) ? UINT64_MAX : product;
}

/* Shares are millionths, so that 12.5 % is exact. */
#define SHARE_WHOLE UINT64_C(1000000)

static inline uint64_t share_of(uint64_t size, uint64_t share)
{
    return size / SHARE_WHOLE * share + size % SHARE_WHOLE * share / SHARE_WHOLE;
}

/* nullptr equals nothing, not even nullptr: two unknown addresses are not the same address. */
static inline bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}
