#include "client/ctl/cluster/slurm/gres.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/cluster/slurm/hostlist.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "proto/text.h"
#include "proto/units.h"

#define INCLUDE_DEPTH_MAX 8
#define ADVICE "write the lines that `gpumemctl slurm-config` prints"

/* The keys of one line that matter here; nullptr where it lacks one. */
struct record {
    const char *nodes, *name, *file, *multiple_files, *count, *autodetect;
};

struct reading {
    struct invocation *invocation;
    const char *node;
    struct gres *gres;
    uint64_t shard_size; /* from the latest SHARD_SIZE_REMARK */
    const char *global_autodetect, *own_autodetect;
    /* Shard lines may come before the GPUs' own, so they are assigned last. */
    LIST_OF(struct gres_gpu) shares;
    uint64_t unplaced_shards;
    struct fault *fault;
};

static bool read_file(struct reading *reading, const char *path, unsigned depth);

/* Cuts off the next KEY=VALUE, where spaces may surround the sign and quotes the value. */
static bool take_pair(char **rest, char **key, char **value)
{
    char *sign = strchr(*rest, '=');

    if (!sign)
        return false;
    *sign++ = '\0';
    *key = text_trim(*rest);
    sign += strspn(sign, " \t");

    bool quoted = *sign == '"';
    *value = sign + quoted;

    char *end = *value + strcspn(*value, quoted ? "\"" : " \t");
    *rest = end + (*end != '\0');
    *end = '\0';
    return true;
}

static struct record parse_record(char *line)
{
    struct record record = {};
    const struct {
        const char *key;
        const char **value;
    } slots[] = {{"NodeName", &record.nodes},
                 {"Name", &record.name},
                 {"File", &record.file},
                 {"Files", &record.file},
                 {"MultipleFiles", &record.multiple_files},
                 {"Count", &record.count},
                 {"AutoDetect", &record.autodetect}};

    for (char *key, *value; take_pair(&line, &key, &value);)
        for (size_t i = 0; i < COUNT_OF(slots); i++)
            if (strcasecmp(key, slots[i].key) == 0)
                *slots[i].value = value;
    return record;
}

struct gres_gpu_listing {
    struct invocation *invocation;
    struct gres_gpu *items;
    size_t *count;
};

static bool list_gpu(const char *file, void *context)
{
    struct gres_gpu_listing *listing = context;

    if (*listing->count == GRES_GPUS_MAX)
        return false;
    listing->items[(*listing->count)++].file = keep(listing->invocation, "%s", file);
    return true;
}

static bool list_gpus(struct reading *reading, const struct record *record,
                      struct gres_gpu_listing listing)
{
    /* With shards among its GresTypes, Slurm takes each of those files for a GPU. */
    if (record->multiple_files)
        return fail(reading->fault, FAULT_SYSTEM_FAILURE, "%s has MultipleFiles; " ADVICE,
                    reading->gres->path);

    bool listed = !record->file || hostlist_each(record->file, list_gpu, &listing);
    return listed || fail(reading->fault, FAULT_SYSTEM_FAILURE,
                          "%s lists more than %d GPUs for this node, or a malformed File",
                          reading->gres->path, GRES_GPUS_MAX);
}

/* Slurm's K, M and G multiply by powers of 1024, as a size's units do. */
static uint64_t parse_count(const char *text)
{
    uint64_t count = value_or(parse_digits(text), 0);

    if (text && count == 0)
        parse_size(text, &count);
    return count;
}

static bool add_shards(struct reading *reading, const struct record *record)
{
    size_t first = reading->shares.count;
    uint64_t count = parse_count(record->count);

    reading->gres->shard_size = reading->shard_size;
    if (!list_gpus(reading, record,
                   (struct gres_gpu_listing){reading->invocation, reading->shares.items,
                                             &reading->shares.count}))
        return false;
    if (reading->shares.count == first)
        reading->unplaced_shards = count;
    for (size_t i = first; i < reading->shares.count; i++)
        reading->shares.items[i].shards = count / (reading->shares.count - first);
    return true;
}

static bool add_record(struct reading *reading, const struct record *record)
{
    struct gres *gres = reading->gres;

    if (record->nodes && !hostlist_contains(record->nodes, reading->node))
        return true;
    if (record->autodetect && (record->nodes || !record->name))
        *(record->nodes ? &reading->own_autodetect : &reading->global_autodetect) =
            keep(reading->invocation, "%s", record->autodetect);
    if (same_text(record->name, "gpu"))
        return list_gpus(
            reading, record,
            (struct gres_gpu_listing){reading->invocation, gres->gpus.items, &gres->gpus.count});
    return !same_text(record->name, "shard") || add_shards(reading, record);
}

static bool read_remark(struct reading *reading, const char *path, const char *size)
{
    const char *error = parse_size(size, &reading->shard_size);

    return (!error && reading->shard_size > 0) ||
           fail(reading->fault, FAULT_SYSTEM_FAILURE, "%s: the shard size \"%.40s\": %s", path,
                size, error ? error : "write one above zero");
}

static const char *beside(struct invocation *invocation, const char *path, const char *name)
{
    return *name == '/' ? name
                        : keep(invocation, "%s/%s", dirname(keep(invocation, "%s", path)), name);
}

static bool read_line(struct reading *reading, char *line, const char *path, unsigned depth)
{
    static const char include[] = "include";

    line = text_trim(line);
    if (starts_with(line, SHARD_SIZE_REMARK))
        return read_remark(reading, path, text_trim(line + strlen(SHARD_SIZE_REMARK)));
    line[strcspn(line, "#")] = '\0';
    if (strncasecmp(line, include, strlen(include)) == 0)
        return read_file(reading,
                         beside(reading->invocation, path, text_trim(line + strlen(include))),
                         depth + 1);

    struct record record = parse_record(line);
    return add_record(reading, &record);
}

/* Ends the first line of `*rest`, joined with those that a backslash continues it on. */
static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line;

    for (char *part; (part = strsep(rest, "\n"));) {
        size_t length = strlen(part);

        while (length > 0 && strchr(" \t\r", part[length - 1]))
            length--;

        bool continues = length > 0 && part[length - 1] == '\\' && !memchr(part, '#', length);
        end = (char *)memmove(end, part, length) + length - continues;
        if (!continues)
            break;
    }
    *end = '\0';
    return line;
}

static bool read_file(struct reading *reading, const char *path, unsigned depth)
{
    FILE *file = fopen(path, "re");
    char *text = nullptr;
    size_t size = 0;
    ssize_t length = file ? getdelim(&text, &size, '\0', file) : -1;
    bool good = file && (length > 0 || !ferror(file));

    if (!good || depth > INCLUDE_DEPTH_MAX)
        good = fail(reading->fault, FAULT_SYSTEM_FAILURE, "cannot read %s: %s", path,
                    good ? "the files include each other" : strerror(errno));
    for (char *rest = length > 0 ? text : nullptr; good && rest;)
        good = read_line(reading, take_line(&rest), path, depth);
    free(text);
    if (file)
        fclose(file);
    return good;
}

static void deal_shards(const struct reading *reading)
{
    EACH (gpu, reading->gres->gpus) {
        gpu->shards = reading->unplaced_shards / reading->gres->gpus.count;
        EACH (share, reading->shares)
            if (same_text(share->file, gpu->file))
                gpu->shards = share->shards;
    }
}

static bool uses_autodetect(const struct reading *reading)
{
    const char *detect =
        reading->own_autodetect ? reading->own_autodetect : reading->global_autodetect;

    return detect && strcasecmp(detect, "off") != 0;
}

/* "slurmd: Gres Name=gpu Type=a100 Count=1 Index=2 ID=7696487 File=/dev/nvidia2 Links=0,-1" */
static bool read_detected_line(struct reading *reading, char *line)
{
    char *pairs = strstr(line, "Gres Name=");

    if (strstr(line, "Discarding the following config-only GPU"))
        return fail(reading->fault, FAULT_NO_SUCH_DEVICE,
                    "a GPU of slurm.conf is lost: `slurmd -G` does not detect it");
    if (!pairs)
        return true;

    struct record record = parse_record(pairs + strlen("Gres "));
    if (record.file && strchr(record.file, ','))
        return fail(reading->fault, FAULT_SYSTEM_FAILURE,
                    "AutoDetect gives a GPU several files, as for MIG; " ADVICE);
    return add_record(reading, &record);
}

/* AutoDetect keeps the order of the vendor's library, whatever gres.conf and file names say. */
static bool read_detected(struct reading *reading)
{
    struct gres *gres = reading->gres;
    const char *const command[] = {"slurmd", "-G", "-N", reading->node, nullptr};
    char *log = slurm_run_for_log(reading->invocation, command, reading->fault);
    bool good = log;

    if (reading->shares.count > 0 || reading->unplaced_shards > 0)
        reading->shard_size = gres->shard_size;
    gres->detected = true;
    gres->gpus.count = reading->shares.count = reading->unplaced_shards = 0;
    for (char *line; good && (line = strsep(&log, "\n"));)
        good = read_detected_line(reading, line);
    return good;
}

static bool check_numbering(const struct reading *reading)
{
    const struct gres *gres = reading->gres;

    /* Slurm 22.05 would book shards on one GPU, and send the job to another. */
    for (size_t i = 1; i < gres->gpus.count; i++)
        if (gres->gpus.items[i].shards > 0 && gres->gpus.items[i - 1].shards == 0)
            return fail(reading->fault, FAULT_SYSTEM_FAILURE,
                        "%s lists %s, which has no shards, before a GPU that has; " ADVICE,
                        gres->path, gres->gpus.items[i - 1].file);
    return true;
}

/* The second place is where a node with no config of its own keeps the controller's. */
static const char *slurm_conf_path(void)
{
    static const char usual[] = "/etc/slurm/slurm.conf";
    static const char fetched[] = "/run/slurm/conf/slurm.conf";
    const char *named = getenv("SLURM_CONF");

    return named ? named : access(usual, F_OK) < 0 && access(fetched, F_OK) == 0 ? fetched : usual;
}

bool gres_read(struct invocation *invocation, const char *node, struct gres *gres,
               struct fault *fault)
{
    struct gres_gpu shares[GRES_GPUS_MAX];
    struct reading reading = {.invocation = invocation,
                              .node = node,
                              .gres = gres,
                              .shard_size = DEFAULT_SHARD_SIZE,
                              .shares.items = shares,
                              .fault = fault};

    *gres = (struct gres){
        .path = beside(invocation, slurm_conf_path(), "gres.conf"),
        .shard_size = DEFAULT_SHARD_SIZE,
        .gpus.items = allocate(invocation, GRES_GPUS_MAX, sizeof(struct gres_gpu)),
    };
    /* A node with no GPU needs no gres.conf. */
    if (access(gres->path, F_OK) < 0 && errno == ENOENT && access(slurm_conf_path(), F_OK) == 0)
        return true;
    if (!read_file(&reading, gres->path, 0) ||
        (uses_autodetect(&reading) && !read_detected(&reading)))
        return false;
    deal_shards(&reading);
    return check_numbering(&reading);
}

/* gres.conf may name a device file through a link, such as those in /dev/dri/by-path. */
static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return same_text(a, b) || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                               first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static bool device_has(const struct device_info *device, const char *file)
{
    EACH (node, device->nodes)
        if (is_same_file(*node, file))
            return true;
    return false;
}

const struct offered_device *
gres_find_device(const char *file, const struct offered_devices *offered, struct fault *fault)
{
    const struct offered_device *found = nullptr;
    size_t matches = 0;

    EACH (entry, offered->devices)
        if (device_has(entry->device, file)) {
            found = entry;
            matches++;
        }
    if (matches == 1)
        return found;
    fail(fault, FAULT_NO_SUCH_DEVICE,
         matches == 0 ? "the GPU at %s is lost: gpumemd has no device there"
                      : "%s belongs to several devices; " ADVICE,
         file);
    return nullptr;
}
