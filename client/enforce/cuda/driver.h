/* The real functions behind the shim's. */
#pragma once

#include "client/enforce/cuda/api.h"

#define DRIVER_MEMBER(name, ...) CUresult (*(name))(__VA_ARGS__);

struct libcuda {
    CUDA_HOOKS(DRIVER_MEMBER)
    CUDA_CALLS(DRIVER_MEMBER)
};

/*
 * The libcuda that the program has loaded; the shim loads none. A function that it lacks, and every
 * function while there is none, fails with CUDA_ERROR_NOT_SUPPORTED.
 */
const struct libcuda *driver(void);

typedef void *dlsym_function(void *handle, const char *name);

/* The dlsym that the program would call without the shim. */
dlsym_function *next_dlsym(void);

/* Keeps work that is done once out of its caller, which every hook runs. */
#define FIRST_USE __attribute__((cold, noinline))

/* For what the sanitizers' runtime reaches, through dlsym, before it has set itself up. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))
