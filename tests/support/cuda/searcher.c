/* A library, built once for each RANK, whose look-ups depend on who is asking. */
#include <dlfcn.h>
#include <stddef.h>

#ifndef RANK
#define RANK 1
#endif

int rank(void);
int rank_found_from(void *handle);

int rank(void)
{
    return RANK;
}

/* 0 if there is none. */
int rank_found_from(void *handle)
{
    int (*found)(void) = dlsym(handle, "rank");

    return found ? found() : 0;
}
