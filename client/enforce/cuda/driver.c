/*
 * Nothing here takes a lock: a thread in a library's constructor holds the dynamic loader's, and
 * may call in while another thread is here. Threads that race do the same work twice.
 */
#include "client/enforce/cuda/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#if !__GLIBC_PREREQ(2, 34)
#error "The CUDA shim needs glibc 2.34 or later"
#endif

static CUresult missing(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

#define MISSING(name, ...) .name = (void *)missing,
static const struct libcuda absent = {CUDA_HOOKS(MISSING) CUDA_CALLS(MISSING)};

static const struct libcuda *_Atomic loaded;

BEFORE_SANITIZERS dlsym_function *next_dlsym(void)
{
    static dlsym_function *_Atomic next;

    if (!next) {
        dlsym_function *in_libc = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");

        next = in_libc(RTLD_NEXT, "dlsym");
    }
    return next;
}

static void *find(void *library, const char *name)
{
    void *function = next_dlsym()(library, name);

    return function ? function : (void *)missing;
}

FIRST_USE static const struct libcuda *load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    struct libcuda *functions = library ? malloc(sizeof(*functions)) : nullptr;
    const struct libcuda *none = nullptr;

    if (functions) {
#define FIND(name, ...) .name = find(library, #name),
        *functions = (struct libcuda){CUDA_HOOKS(FIND) CUDA_CALLS(FIND)};
        if (!atomic_compare_exchange_strong(&loaded, &none, functions))
            free(functions);
    }
    dlerror(); /* hide our failure from the program's dlerror() */
    return loaded ? loaded : &absent;
}

const struct libcuda *driver(void)
{
    const struct libcuda *functions = loaded;

    return functions ? functions : load();
}
