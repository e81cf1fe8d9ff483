#include "daemon/config/reader.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/config/file.h"
#include "daemon/config/sections.h"

#define SECOND UINT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

static bool read_file(struct config *config, const char *path, struct fault *fault)
{
    char *text = config_file_load(&(struct place){path, 0, fault});
    bool good = text && config_parse(config, path, text, fault);

    free(text);
    return good;
}

/* A dangling link is an error, not an absent file: skipping it would drop a policy silently. */
static bool is_absent(const char *path)
{
    struct stat status;

    return lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Hidden files are editors' locks and copies. */
static int is_drop_in(const struct dirent *entry)
{
    return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

/* alphasort would follow the locale. */
static int in_byte_order(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool read_drop_ins(struct config *config, const char *directory, struct fault *fault)
{
    struct dirent **entries;
    bool good = true;

    if (is_absent(directory))
        return true;

    int count = scandir(directory, &entries, is_drop_in, in_byte_order);
    if (count < 0)
        return refuse(&(struct place){directory, 0, fault},
                      "cannot list it: %m; make it a directory that the daemon's user can read");
    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", directory, entries[i]->d_name);

        good = good && read_file(config, path, fault);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return good;
}

struct config *config_read(const char *path, bool must_exist, struct fault *fault)
{
    struct config *config = xcalloc(1, sizeof(*config));
    const char *directory = arena_printf(&config->arena, "%s.d", path);
    bool skip_main = !must_exist && is_absent(path);

    config->probe_timeout_ms = 30 * SECOND;
    config->verify_timeout_ms = 10 * MINUTE;
    config->max_ttl_ms = 24 * HOUR;
    if ((skip_main || read_file(config, path, fault)) && read_drop_ins(config, directory, fault))
        return config;
    config_free(config);
    return nullptr;
}

void config_free(struct config *config)
{
    if (config)
        arena_free(&config->arena);
    free(config);
}
