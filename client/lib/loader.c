#include "client/lib/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lib/environment.h"

#define LOADER_NAME "libOpenCL.so.1"

/*
 * A loader with no layers drops a platform with no device of the job's only if it meets the layer
 * before that driver. So the layer stands at both ends of a list that names drivers.
 */
static bool surround_drivers(const char *path, struct fault *fault)
{
    char leader[PATH_MAX + sizeof(LEADING_LAYER)];

    snprintf(leader, sizeof(leader), "%.*s" LEADING_LAYER, (int)(strrchr(path, '/') - path), path);
    if (!environment_remove(DRIVERS_VARIABLE, leader, fault) ||
        !environment_remove(DRIVERS_VARIABLE, path, fault))
        return false;
    return (!getenv(DRIVERS_VARIABLE) || environment_prepend(DRIVERS_VARIABLE, leader, fault)) &&
           environment_append(DRIVERS_VARIABLE, path, fault);
}

/* First among layers, it lies next to the drivers, and survives a loader's cutting the list. */
bool layer_activate(const char *path, struct fault *fault)
{
    return environment_prepend(LAYERS_VARIABLE, path, fault) && surround_drivers(path, fault);
}

/* Leaves no error behind for the program's own dlerror to find. */
static void *open_quietly(const char *name, int flags)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL | flags);

    if (!library)
        dlerror();
    return library;
}

bool library_is_loaded(const char *name)
{
    void *library = *name ? open_quietly(name, RTLD_NOLOAD) : nullptr;

    if (library)
        dlclose(library);
    return library;
}

void enforcement_follow_job(void)
{
    void *budget = open_quietly(BUDGET_MODULE, RTLD_NOLOAD);
    void (*follow)(void) = nullptr;

    if (!budget)
        return;
    *(void **)&follow = dlsym(budget, "gpumem_budget_follow_job");
    if (follow)
        follow();
    dlclose(budget);
}

static bool uses_library(const struct device_info *device, const char *library)
{
    EACH (driver, device->drivers)
        if (same_text(driver->library, library))
            return true;
    return false;
}

const struct driver *loaded_driver(const struct devices_reply *table)
{
    EACH (device, table->devices) {
        EACH (driver, device->drivers) {
            /* Each look-up searches the disk, and one driver's devices are mostly adjacent. */
            bool seen = device > table->devices.items && uses_library(device - 1, driver->library);

            if (!seen && !same_text(driver->platform, PLATFORM_CUDA) &&
                library_is_loaded(driver->library))
                return driver;
        }
    }
    return nullptr;
}

/* False too if the file cannot be read. */
static bool file_lacks(const char *path, const char *text)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return false;

    bool lacks = !memmem(bytes, size, text, strlen(text) + 1);
    munmap(bytes, size);
    return lacks;
}

/*
 * Any call to a loader makes it load every driver, after which the program could no longer choose
 * devices or fork. But a loader that reads a variable must hold its name.
 */
bool loader_ignores_layers(char path[PATH_MAX])
{
    Dl_info loader;
    void *library = open_quietly(LOADER_NAME, 0);

    if (!library)
        return false;

    bool ignores = dladdr(dlsym(library, "clGetPlatformIDs"), &loader) &&
                   file_lacks(loader.dli_fname, LAYERS_VARIABLE) &&
                   file_lacks(loader.dli_fname, DRIVERS_VARIABLE);
    if (ignores)
        snprintf(path, PATH_MAX, "%s", loader.dli_fname);
    dlclose(library);
    return ignores;
}
