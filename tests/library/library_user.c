/* A user's first program, which the tests build as C and as C++ with what pkg-config says. */
#include <gpumem.h>
#include <inttypes.h>
#include <stdio.h>

/* No misuse of a call may crash. */
static bool refuses_null(gpumem *service)
{
    const char *const none[] = {NULL};
    gpumem_reservation *made;
    gpumem_device *device;
    gpumem_limits *limits;
    const gpumem_status statuses[] = {
        gpumem_prepare(NULL),
        gpumem_get_limits(NULL, "x", NULL, &limits),
        gpumem_get_limits(service, "x", NULL, NULL),
        gpumem_find_opencl_device(service, NULL, &device),
        gpumem_reserve(service, 1, none, 0, &made),
        gpumem_release(NULL, "x"),
    };

    for (size_t i = 0; i < sizeof(statuses) / sizeof(statuses[0]); i++)
        if (statuses[i] != GPUMEM_ERROR_INVALID_ARGUMENT)
            return false;
    return !made && !device && !limits;
}

int main(void)
{
    gpumem *service = gpumem_new(NULL);
    gpumem_limits *limits;

    if (gpumem_get_limits(service, NULL, NULL, &limits) < 0)
        puts(gpumem_last_error());
    else
        printf("%" PRIu64 " %" PRIu64 "\n", gpumem_limits_heap_size(limits),
               gpumem_limits_max_alloc_size(limits));
    gpumem_limits_free(limits);

    bool refused = refuses_null(service);
    gpumem_free(service);
    return !refused;
}
