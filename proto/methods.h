/* The methods of io.gpumem.varlink, with what each takes and returns. */
#pragma once

#include "proto/records.h"

#define DEFAULT_RUNTIME_DIR "/run/gpumem"
#define SOCKET_NAME "gpumem.sock"

struct method {
    const char *name;
    const struct codec_type *request;
    const struct codec_type *reply;
};

struct device_request {
    const char *device;
};

struct limits_request {
    const char *device;
    const char *platform;
    string_list visible;
    bool untouched;
    maybe_u64 pointer_bits;
};

struct fit_request {
    uint64_t size;
    const char *device;
    const char *platform;
    string_list visible;
    bool untouched;
    maybe_u64 pointer_bits;
};

struct verify_request {
    const char *device;
    bool only_new;
};

struct reserve_request {
    uint64_t size;
    string_list devices;
    const char *name;
    maybe_u64 ttl_ms;
    maybe_u64 uid;
    maybe_u64 wait_ms;
    string_list among;
    const char *parent;
    bool take_all;
    const char *token;
};

struct resize_request {
    const char *id;
    uint64_t size;
    const char *name;
    maybe_u64 uid;
};

struct release_request {
    const char *id;
    const char *name;
    maybe_u64 uid;
};

struct join_request {
    const char *id;
    maybe_u64 pid;
};

struct attach_request {
    const char *api;
    const char *id;
    string_list visible;
    bool untouched;
    maybe_u64 pointer_bits;
};

struct devices_reply {
    LIST_OF(struct device_info) devices;
    problem_list problems;
};

struct limits_reply {
    LIST_OF(struct limits) limits;
    string_map environment;
    string_list conflicts;
};

struct fit_reply {
    LIST_OF(struct fit) fits;
};

struct explain_reply {
    LIST_OF(struct explanation) explanations;
    problem_list problems;
};

struct verify_reply {
    const struct progress *progress;
    LIST_OF(struct verdict) verdicts;
};

struct capacity_reply {
    LIST_OF(struct capacity) capacity;
};

struct reservation_reply {
    struct reservation_info reservation;
};

struct reservations_reply {
    LIST_OF(struct reservation_info) reservations;
};

struct attach_reply {
    const char *reservation;
    uint64_t epoch;
    LIST_OF(struct bounds) bounds;
};

struct use_reply {
    LIST_OF(struct use) use;
};

struct statistics_reply {
    LIST_OF(struct waiter) waiters;
    uint64_t granted;
    LIST_OF(struct count) refusals;
};

extern const struct method method_list_devices, method_get_limits, method_fit, method_explain,
    method_verify, method_get_capacity, method_reserve, method_resize, method_release,
    method_list_reservations, method_join, method_attach, method_get_use, method_get_statistics,
    method_reload, method_rescan;
