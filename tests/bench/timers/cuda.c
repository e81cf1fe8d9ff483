/*
 * cuda THREADS LIVE  allocates and frees on the first device, beside LIVE other blocks
 * cuda BYTES         makes a context and one block, and prints the driver's result
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/timers/timing.h"

#define BLOCK_SIZE (4 * KIB)

static struct {
    int (*init)(unsigned flags);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*allocate)(void **block, size_t size);
    int (*free)(void *block);
} driver;

static void *context;

static void check(int result)
{
    if (result != 0)
        errx(EXIT_FAILURE, "CUDA error %d", result);
}

/* As CUDA's own runtime does. */
static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);

    if (!library)
        errx(EXIT_FAILURE, "%s", dlerror());
    driver.init = dlsym(library, "cuInit");
    driver.retain_context = dlsym(library, "cuDevicePrimaryCtxRetain");
    driver.set_context = dlsym(library, "cuCtxSetCurrent");
    driver.allocate = dlsym(library, "cuMemAlloc_v2");
    driver.free = dlsym(library, "cuMemFree_v2");
}

static void enter_context(void)
{
    check(driver.set_context(context));
}

static void allocate_and_free(void)
{
    void *block;

    check(driver.allocate(&block, BLOCK_SIZE));
    check(driver.free(block));
}

int main(int argc, char **argv)
{
    void *block;

    if (argc != 2 && argc != 3)
        errx(EXIT_FAILURE, "usage: cuda THREADS LIVE, or cuda BYTES");
    load_driver();
    check(driver.init(0));
    check(driver.retain_context(&context, 0));
    enter_context();
    if (argc == 2)
        return dprintf(STDOUT_FILENO, "%d\n", driver.allocate(&block, parse_count(argv[1]))) < 0;
    for (size_t live = parse_count(argv[2]); live > 0; live--)
        check(driver.allocate(&block, BLOCK_SIZE));
    time_work(&(struct work){.timed = allocate_and_free, .before_thread = enter_context},
              parse_count(argv[1]));
    return EXIT_SUCCESS;
}
