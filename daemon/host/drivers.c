#include "daemon/host/drivers.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/files.h"
#include "proto/text.h"

#define USUAL_VENDORS "/etc/OpenCL/vendors"
#define ICD_FILES "?*.icd"

struct driver_search {
    struct arena *arena;
    struct installed_drivers found;
};

/* Loaders take an empty variable as unset. */
static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value && value[0] ? value : otherwise;
}

static void add_problem(struct driver_search *search, const char *source, char *message)
{
    *ARENA_APPEND(search->arena, search->found.problems) =
        (struct problem){text_clean(arena_strdup(search->arena, source)), text_clean(message)};
}

static bool same_library(const char *a, const char *b)
{
    struct stat first, second;

    /* Only dlopen knows which file a bare name stands for. */
    return same_text(a, b) ||
           (strchr(a, '/') && strchr(b, '/') && stat(a, &first) == 0 && stat(b, &second) == 0 &&
            first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static void add_library(struct driver_search *search, const char *source, const char *library)
{
    struct arena *arena = search->arena;

    if (!text_is_printable(library)) {
        add_problem(search, source, arena_strdup(arena, "does not hold the name of a library"));
        return;
    }
    EACH (driver, search->found.drivers)
        if (same_library(driver->library, library))
            return;
    *ARENA_APPEND(arena, search->found.drivers) = (struct installed_driver){
        text_clean(arena_strdup(arena, source)), arena_strdup(arena, library)};
}

static void add_icd_file(struct driver_search *search, const char *path)
{
    struct file_text contents;

    if (!file_read(path, &contents)) {
        add_problem(search, path, arena_printf(search->arena, "cannot be read: %m"));
        return;
    }
    contents.text[strcspn(contents.text, "\n")] = '\0';

    const char *library = text_trim(contents.text);
    if (library[0])
        add_library(search, path, library);
    else
        add_problem(search, path,
                    arena_strdup(search->arena, "its first line should name a driver's library"));
}

static void add_directory(struct driver_search *search, const char *directory)
{
    if (access(directory, R_OK | X_OK) < 0 && errno != ENOENT) {
        add_problem(search, directory, arena_printf(search->arena, "cannot be read: %m"));
        return;
    }

    string_list names = file_names(directory, ICD_FILES, search->arena);
    EACH (name, names)
        add_icd_file(search, path_of("%s/%s", directory, *name).text);
}

/* OCL_ICD_VENDORS is a directory, an .icd file or a library, as in libOpenCL(7). */
static void add_chosen(struct driver_search *search, const char *chosen, const char *vendors)
{
    struct stat file;
    struct path among_vendors = path_of("%s/%s", vendors, chosen);

    if (stat(chosen, &file) == 0 && S_ISDIR(file.st_mode))
        add_directory(search, chosen);
    else if (fnmatch(ICD_FILES, chosen, 0) != 0)
        add_library(search, "OCL_ICD_VENDORS", chosen);
    else if (!strchr(chosen, '/') && access(among_vendors.text, F_OK) == 0)
        add_icd_file(search, among_vendors.text);
    else
        add_icd_file(search, chosen);
}

/* The loaders of Khronos and of the CUDA toolkit load these besides the installed ones. */
static void add_listed(struct driver_search *search)
{
    char *rest = arena_strdup(search->arena, variable("OCL_ICD_FILENAMES", nullptr));

    for (const char *library; (library = strsep(&rest, ":"));)
        if (library[0])
            add_library(search, "OCL_ICD_FILENAMES", library);
}

struct installed_drivers drivers_find(struct arena *arena)
{
    const char *vendors = variable("OPENCL_VENDOR_PATH", USUAL_VENDORS);
    const char *chosen = variable("OCL_ICD_VENDORS", nullptr);
    struct driver_search search = {arena, {.chosen = chosen != nullptr}};

    if (chosen) {
        add_chosen(&search, chosen, vendors);
    } else {
        add_directory(&search, vendors);
        add_listed(&search);
    }
    if (search.found.drivers.count == 0 && search.found.problems.count == 0)
        add_problem(&search, chosen ? chosen : vendors,
                    arena_strdup(arena, "no OpenCL driver is installed: no .icd file is here"));
    return search.found;
}
