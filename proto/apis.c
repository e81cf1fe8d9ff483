#include "proto/apis.h"

#include "proto/records.h"

const struct api_traits apis[N_APIS] = {
    [API_OPENCL] = {"opencl", nullptr, .reads_variables = true},
    [API_CUDA] = {"cuda", PLATFORM_CUDA, .grows_at_launch = true},
};

enum api api_named(const char *name)
{
    enum api api = 0;

    while (api < N_APIS && !same_text(apis[api].name, name))
        api++;
    return api;
}

enum api api_of_platform(const char *platform)
{
    for (enum api api = 0; api < N_APIS; api++)
        if (same_text(apis[api].platform, platform))
            return api;
    return API_OPENCL;
}
