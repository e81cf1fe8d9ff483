/* The types of io.gpumem.varlink as C structs. That file says what each field means. */
#pragma once

#include "proto/codec.h"

/* Driver.platform of NVIDIA's CUDA driver, which is no OpenCL platform. */
#define PLATFORM_CUDA "CUDA"

/* This and device_info pass between modules, and must keep their layout; see budget.h. */
struct driver {
    const char *platform;
    uint64_t global_mem_size;
    uint64_t max_alloc_size;
    uint64_t address_bits;
    const char *family;
    const char *version;
    const char *library;
    const char *key;
    uint64_t ordinal;
};

struct device_info {
    const char *id;
    const char *name;
    const char *type;
    const char *uuid;
    const char *pci;
    bool unified_memory;
    maybe_u64 physical_size;
    LIST_OF(struct driver) drivers;
    const char *vendor;
    uint64_t size;
    bool partition;
    string_list nodes;
};

struct alias {
    const char *name;
    const char *device;
};

struct problem {
    const char *source;
    const char *message;
};

typedef LIST_OF(struct problem) problem_list;

struct limits {
    const char *device;
    uint64_t heap_size;
    uint64_t max_alloc_size;
    maybe_u64 max_svm_alloc_size;
    uint64_t address_bits;
    bool proved;
    maybe_u64 host_memory_size;
};

struct capacity {
    const char *device;
    uint64_t heap_size;
    uint64_t reserved;
    maybe_u64 other_use;
    maybe_u64 available;
    maybe_u64 machine_available;
    const char *source;
    maybe_u64 age_ms;
};

struct grant_info {
    const char *device;
    uint64_t size;
    maybe_u64 used;
};

struct reservation_info {
    const char *id;
    const char *name;
    uint64_t uid;
    LIST_OF(struct grant_info) grants;
    const char *parent;
    bool elastic;
    maybe_u64 expires_in_ms;
    int_list pids;
    string_list enforced;
};

struct fit {
    const char *device;
    const char *verdict;
    uint64_t passes;
    uint64_t pieces;
    uint64_t piece_size;
    uint64_t alignment;
    bool fits_host_memory;
};

struct figures {
    uint64_t global_mem_size;
    uint64_t max_alloc_size;
    uint64_t address_bits;
};

struct proof {
    uint64_t max_alloc_size;
    uint64_t total_size;
    bool max_alloc_is_ceiling;
    bool total_is_ceiling;
    bool spilled;
    maybe_u64 overhead;
};

struct setting {
    const char *key;
    const char *value;
    const char *origin;
};

struct variable {
    const char *name;
    const char *value;
    bool obeyed;
};

struct driver_explanation {
    const char *platform;
    const char *family;
    const char *version;
    struct figures untouched;
    struct figures unlocked;
    const struct proof *proof;
    struct figures effective;
    const char *heap_bound;
    const char *alloc_bound;
    LIST_OF(struct variable) variables;
    string_list notes;
    const char *next_step;
};

struct explanation {
    const char *device;
    const char *name;
    maybe_u64 physical_size;
    uint64_t size;
    maybe_u64 host_memory_size;
    LIST_OF(struct setting) settings;
    LIST_OF(struct driver_explanation) drivers;
};

struct bounds {
    const char *device;
    const char *platform;
    uint64_t slot;
    uint64_t heap_size;
    uint64_t max_alloc_size;
    maybe_u64 max_svm_alloc_size;
    uint64_t overhead;
    bool measured;
    bool charge_use_host_ptr;
    bool charge_alloc_host_ptr;
    bool outside;
};

struct use {
    const char *device;
    maybe_u64 used;
};

struct waiter {
    uint64_t uid;
    uint64_t size;
    string_list devices;
    uint64_t waited_ms;
};

struct count {
    const char *reason;
    uint64_t count;
};

struct progress {
    const char *device;
    const char *platform;
    const char *message;
};

struct verdict {
    const char *device;
    const char *platform;
    const char *outcome;
    const struct proof *proof;
    const char *message;
};

extern const struct codec_type driver_type, device_info_type, alias_type, problem_type, limits_type,
    capacity_type, grant_info_type, reservation_info_type, fit_type, figures_type, proof_type,
    setting_type, variable_type, driver_explanation_type, explanation_type, bounds_type, use_type,
    waiter_type, count_type, progress_type, verdict_type;
