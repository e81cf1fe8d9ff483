/*
 * The entry point for loaders that have no layers, such as the CUDA toolkit's. Named in
 * OCL_ICD_FILENAMES, this file is opened as a driver, however the program came by its loader. It
 * offers no platform. It opens the drivers that the loader does, and hooks their dispatch tables.
 */
#include "client/enforce/opencl/dispatch.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/enforce/opencl/segments.h"
#include "client/lib/environment.h"
#include "client/lib/loader.h"
#include "proto/text.h"

#define VENDORS_DIRECTORY "/etc/OpenCL/vendors"
#define MOST_PLATFORMS 16

static void take_over_driver(const char *file)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    void *(*find)(const char *) =
        library ? dlsym(library, "clGetExtensionFunctionAddress") : nullptr;
    typeof(clGetPlatformIDs) *list = find ? find("clIcdGetPlatformIDsKHR") : nullptr;
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;

    /* A second installation's layer, or this one under another name, would call us back. */
    if (!list || dlsym(library, "clInitLayer") || list(MOST_PLATFORMS, platforms, &count))
        return;
    for (size_t i = 0; i < min_u64(count, MOST_PLATFORMS); i++)
        if (!dispatch_take_over(platforms[i]))
            fprintf(stderr, "gpumem: limits are not enforced for %s: %s\n", file, strerror(errno));
}

static bool holds_last_entry(const char *piece)
{
    const char *leader = strstr(piece, LEADING_LAYER);

    return strstr(leader ? leader + strlen(LEADING_LAYER) : piece, LAYER_MODULE);
}

/*
 * Loaders cut the variable at each colon in the live environment, as they go. This puts the colons
 * back, up to the layer's last entry, for our own use and so that children get the whole list.
 * Nothing past that entry is read: after setenv(), the rest of the heap lies there.
 */
static void mend_list(char *list)
{
    char *piece = list;

    while (!holds_last_entry(piece)) {
        piece += strlen(piece) + 1;
        /* Someone has taken the entry out, and this is no longer the same variable. */
        if (!*piece || strchr(piece, '='))
            return;
    }
    for (char *at = list; at < piece; at++)
        if (!*at)
            *at = ':';
}

static void take_over_listed(const char *list)
{
    char *copy = strdup(list);
    char *rest = copy;

    for (const char *file; (file = strsep(&rest, ":"));)
        if (*file)
            take_over_driver(file);
    free(copy);
}

static void take_over_registered(const char *directory, const char *name)
{
    char text[PATH_MAX];

    snprintf(text, sizeof(text), "%s/%s", directory, name);

    FILE *file = fopen(text, "re");

    if (!file)
        return;
    if (fgets(text, sizeof(text), file) && *text_trim(text))
        take_over_driver(text_trim(text));
    fclose(file);
}

/* In the order of readdir(), as the loader goes, so that both take the same one as the default. */
static void take_over_directory(const char *directory)
{
    DIR *stream = opendir(directory);

    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (fnmatch("*.icd", entry->d_name, 0) == 0)
            take_over_registered(directory, entry->d_name);
    closedir(stream);
}

/* Nothing can be asked of a loader that is starting up, but its strings tell what it reads. */
static const char *as_loader_reads(const void *loader, const char *variable)
{
    const char *value = secure_getenv(variable);

    return value && segments_mention(loader, variable) ? value : nullptr;
}

static cl_int CL_API_CALL list_no_platforms([[maybe_unused]] cl_uint num_entries,
                                            [[maybe_unused]] cl_platform_id *platforms,
                                            cl_uint *num_platforms)
{
    const void *loader = __builtin_return_address(0);
    char *list = secure_getenv(DRIVERS_VARIABLE);

    if (num_platforms)
        *num_platforms = 0;
    if (!list)
        return CL_PLATFORM_NOT_FOUND_KHR;
    mend_list(list);
    if (!as_loader_reads(loader, LAYERS_VARIABLE)) {
        const char *vendors = as_loader_reads(loader, "OCL_ICD_VENDORS");

        take_over_listed(list);
        take_over_directory(vendors ? vendors : VENDORS_DIRECTORY);
    }
    return CL_PLATFORM_NOT_FOUND_KHR;
}

EXPORTED void *CL_API_CALL clGetExtensionFunctionAddress(const char *func_name)
{
    return same_text(func_name, "clIcdGetPlatformIDsKHR") ? (void *)list_no_platforms : nullptr;
}
