/* Sizes, shares and times as people write them. */
#pragma once

#include "proto/basics.h"

/* Each parser returns nullptr, or what is wrong and what to write instead. */

/* "12G", "1.5 GiB", "512 MB" (all binary) or "4096 B". A bare number is ambiguous. */
const char *parse_size(const char *text, uint64_t *bytes);

/* "90", "90%" or "12.5 %": above 0 and at most 100, as a share of SHARE_WHOLE. */
const char *parse_percent(const char *text, uint64_t *share);

/* "500ms", "30s", "5m", "5 min", "2h" or "1d". A bare number is seconds. */
const char *parse_duration(const char *text, uint64_t *milliseconds);

/* Returned by value, so that `format_size(n).text` can stand in a printf call. */
struct short_text {
    char text[24];
};

/* "1.5 GiB": two decimals at most, rounded down so as never to promise more than is there. */
struct short_text format_size(uint64_t bytes);

/* "12.5%" */
struct short_text format_percent(uint64_t share);

/* "250ms", "59s", "1h 5m": the two largest units. */
struct short_text format_duration(uint64_t milliseconds);
