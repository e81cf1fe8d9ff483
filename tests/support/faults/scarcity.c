#include "tests/support/faults/scarcity.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static struct scarcity own;
struct scarcity *scarcity = &own;

__attribute__((constructor)) static void share(void)
{
    const char *path = getenv("SCARCITY");

    if (!path)
        return;

    int fd = open(path, O_RDWR | O_CLOEXEC);
    scarcity = mmap(nullptr, sizeof(*scarcity), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (scarcity == MAP_FAILED)
        abort();
    close(fd);
    /* The daemon's helpers are spared. */
    unsetenv("LD_PRELOAD");
}

static bool runs_out(void)
{
    if (scarcity->countdown > 0 ? --scarcity->countdown > 0
                                : !scarcity->lasting || !scarcity->failed)
        return false;
    scarcity->failed++;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    scarcity->live += block != nullptr;
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
EXPORT void *malloc(size_t size)
{
    return runs_out() ? nullptr : counted(__libc_malloc(size));
}

EXPORT void *calloc(size_t count, size_t size)
{
    return runs_out() ? nullptr : counted(__libc_calloc(count, size));
}

EXPORT void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    return runs_out() ? nullptr : __libc_realloc(block, size);
}

EXPORT void free(void *block)
{
    scarcity->live -= block != nullptr;
    __libc_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
