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

/* The names of all the driver variables that we hand out start so. */
#define DRIVER_VARIABLE_PREFIX "GPU_"

/* For GetLimits, Fit and Attach, each of which takes only some of these. */
struct limits_request {
    const char *device;
    const char *platform;
    string_list visible;
    bool untouched;
    maybe_u64 pointer_bits;
    string_map variables;
    const char *id;
    uint64_t size;
    const char *api;
    bool in_steps;
    bool when_idle;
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

struct extend_request {
    const char *device;
    uint64_t size;
};

struct devices_reply {
    LIST_OF(struct device_info) devices;
    problem_list problems;
    bool probing;
    LIST_OF(struct alias) aliases;
};

struct limits_reply {
    LIST_OF(struct limits) limits;
    string_map environment;
    string_list conflicts;
    bool untouched;
};

struct fit_reply {
    LIST_OF(struct fit) fits;
    bool untouched;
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

typedef LIST_OF(struct reservation_info) reservation_list;

struct reservations_reply {
    reservation_list reservations;
    reservation_list ended;
};

/* Declares `item` and points it at each element of both those lists in turn. */
#define EACH_LISTED(item, reply)                                       \
    for (const reservation_list *list_ = &(reply).reservations; list_; \
         list_ = list_ == &(reply).ended ? nullptr : &(reply).ended)   \
        EACH (item, *list_)

struct attach_reply {
    const char *reservation;
    uint64_t epoch;
    LIST_OF(struct bounds) bounds;
    struct devices_reply table;
    bool untouched;
    uint64_t signature;
};

struct extend_reply {
    bool granted;
    uint64_t heap_size;
    const char *bound;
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
    method_list_reservations, method_join, method_attach, method_extend, method_get_use,
    method_get_statistics, method_reload, method_rescan;
