/* The APIs that gpumem holds programs in. A new one is a row here, and a module that hooks it. */
#pragma once

#include "proto/basics.h"

enum api {
    API_OPENCL,
    API_CUDA,
    N_APIS
};

struct api_traits {
    const char *name; /* on the wire */
    const char
        *platform; /* Driver.platform of its driver; nullptr for any that no other row names */
    bool reads_variables; /* its drivers give less without the environment that we hand out */
    /* Its drivers take memory at kernel launches, where nothing can refuse it. */
    bool grows_at_launch;
};

extern const struct api_traits apis[N_APIS];

/* N_APIS if there is none of that name. */
enum api api_named(const char *name);

enum api api_of_platform(const char *platform);
