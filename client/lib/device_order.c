#include "client/lib/device_order.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/environment.h"
#include "client/lib/raw_reply.h"

#define NO_PLACE SIZE_MAX

/* What a driver does with an item of its list that it cannot use. */
enum recovery {
    SKIP_IT,
    STOP_THERE,
    HIDE_ALL,
};

/* A variable that lists devices, with commas between them. */
struct selector {
    const char *variable;
    size_t (*find)(const device_order *listed, const char *item);
    bool empty_hides_all;
    enum recovery on_invalid;
    enum recovery on_repeat;
};

enum vendor_rule rule_of(const struct driver *driver)
{
    static const struct {
        const char *family;
        enum vendor_rule rule;
    } rules[] = {{"nvidia", RULE_NVIDIA},  {"cuda", RULE_NVIDIA},         {"rocr", RULE_ROCR},
                 {"pal", RULE_AMD_LEGACY}, {"catalyst", RULE_AMD_LEGACY}, {"intel", RULE_INTEL}};

    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (same_text(driver->family, rules[i].family))
            return rules[i].rule;
    return RULE_NONE;
}

/* NVIDIA's OpenCL driver lists cards as CUDA counts them, so its order beats NVML's. */
static const struct driver *driver_under(enum vendor_rule rule, const struct device_info *device)
{
    const struct driver *found = nullptr;

    if (same_text(device->type, "cpu"))
        return nullptr;
    EACH (driver, device->drivers)
        if (rule_of(driver) == rule && (!found || same_text(found->platform, PLATFORM_CUDA)))
            found = driver;
    return found;
}

bool rule_covers(enum vendor_rule rule, const struct device_info *device)
{
    return driver_under(rule, device);
}

/* access() heeds device cgroups too. A MIG slice's own nodes are for reading only. */
static bool may_open(const char *node)
{
    struct stat file;

    return access(node, R_OK | W_OK) == 0 ||
           (stat(node, &file) == 0 && !(file.st_mode & S_IWUSR) && access(node, R_OK) == 0);
}

bool device_is_accessible(const struct device_info *device)
{
    EACH (node, device->nodes)
        if (!may_open(*node))
            return false;
    return true;
}

static int by_ordinal(const void *left, const void *right)
{
    const struct ranked_device *a = left;
    const struct ranked_device *b = right;

    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

static int by_address(const void *left, const void *right)
{
    const char *a = ((const struct ranked_device *)left)->device->pci;
    const char *b = ((const struct ranked_device *)right)->device->pci;
    int order = strcmp(a ? a : "", b ? b : "");

    return order != 0 ? order : by_ordinal(left, right);
}

void order_sort(device_order *listed)
{
    qsort(listed->items, listed->count, sizeof(*listed->items), by_ordinal);
}

void order_gather(device_order *listed, const struct devices_reply *table, enum vendor_rule rule)
{
    bool by_bus = rule == RULE_NVIDIA && same_text(getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID");

    listed->count = 0;
    EACH (device, table->devices) {
        const struct driver *driver = driver_under(rule, device);

        if (driver && device_is_accessible(device))
            listed->items[listed->count++] = (struct ranked_device){device, driver->ordinal};
    }
    qsort(listed->items, listed->count, sizeof(*listed->items), by_bus ? by_address : by_ordinal);
}

size_t order_place(const device_order *listed, const char *id)
{
    size_t place = 0;

    while (place < listed->count && !same_text(listed->items[place].device->id, id))
        place++;
    return place;
}

/* The number that `item` starts with. What follows it must be one of `endings`, or nothing. */
static size_t leading_index(const char *item, const char *endings)
{
    char *end;
    long index = strtol(item, &end, 10);

    return end == item || index < 0 || (endings && !strchr(endings, *end)) ? NO_PLACE
                                                                           : (size_t)index;
}

/* The device whose ordinal is `index`. Narrowing reorders the list, so it numbers them first. */
static size_t find_index(const device_order *listed, size_t index)
{
    for (size_t place = 0; place < listed->count; place++)
        if (listed->items[place].ordinal == index)
            return place;
    return NO_PLACE;
}

/* The start of a UUID selects a device only if no other's starts so. */
static size_t find_only(const device_order *listed,
                        bool (*matches)(const struct device_info *, const char *),
                        const char *start)
{
    size_t found = NO_PLACE;

    for (size_t place = 0; place < listed->count; place++) {
        if (!matches(listed->items[place].device, start))
            continue;
        if (found != NO_PLACE)
            return NO_PLACE;
        found = place;
    }
    return found;
}

static bool uuid_starts(const struct device_info *device, const char *start)
{
    return device->uuid && strncasecmp(device->uuid, start, strlen(start)) == 0;
}

static bool slice_uuid_starts(const struct device_info *device, const char *start)
{
    return device->partition && uuid_starts(device, start);
}

static size_t find_nvidia(const device_order *listed, const char *item)
{
    /*
     * The old form names a slice by numbers that we lack, so it works only if there is one slice.
     */
    if (strncmp(item, "MIG-GPU-", 8) == 0)
        return find_only(listed, slice_uuid_starts, "");
    if (strncmp(item, "GPU-", 4) == 0 || strncmp(item, "MIG-", 4) == 0)
        return find_only(listed, item[0] == 'M' ? slice_uuid_starts : uuid_starts, item + 4);
    return find_index(listed, leading_index(item, nullptr));
}

/* ROCr's UUID is a number that only the kernel tells us, and only for cards that have one. */
static bool unique_id_starts(const struct device_info *device, const char *start)
{
    char path[PATH_MAX];
    char unique_id[20] = "";

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/unique_id",
             device->pci ? device->pci : "");
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool read = fgets(unique_id, sizeof(unique_id), file);
    fclose(file);
    return read && *start && strncasecmp(unique_id, start, strlen(start)) == 0;
}

static size_t find_amd(const device_order *listed, const char *item)
{
    if (strncasecmp(item, "GPU-", 4) == 0)
        return find_only(listed, unique_id_starts, item + 4);
    return find_index(listed, leading_index(item, ""));
}

/* "1.0" is a tile of card 1. */
static size_t find_intel(const device_order *listed, const char *item)
{
    return find_index(listed, leading_index(item, "."));
}

static const struct selector cuda_visible = {"CUDA_VISIBLE_DEVICES", find_nvidia, true, STOP_THERE,
                                             HIDE_ALL};
static const struct selector rocr_visible = {"ROCR_VISIBLE_DEVICES", find_amd, true, STOP_THERE,
                                             STOP_THERE};
static const struct selector gpu_ordinal = {"GPU_DEVICE_ORDINAL", find_amd, false, STOP_THERE,
                                            SKIP_IT};
static const struct selector ze_affinity = {"ZE_AFFINITY_MASK", find_intel, false, SKIP_IT,
                                            SKIP_IT};

static const struct selector *const selectors[RULE_NONE][2] = {
    [RULE_NVIDIA] = {&cuda_visible},
    [RULE_ROCR] = {&rocr_visible, &gpu_ordinal},
    [RULE_AMD_LEGACY] = {&gpu_ordinal},
    [RULE_INTEL] = {&ze_affinity},
};

/* NVIDIA's indices count cards, so MIG slices share theirs, and it selects the first. */
static void number_devices(device_order *listed, const struct selector *selector)
{
    uint64_t next = 0;

    EACH (ranked, *listed) {
        bool same_card = selector == &cuda_visible && ranked > listed->items &&
                         same_text(ranked->device->pci, ranked[-1].device->pci);

        ranked->ordinal = same_card ? next - 1 : next++;
    }
}

/* Copies the list's next item without its blanks. Returns the rest, or nullptr after the last. */
static const char *next_item(const char *list, char *item, size_t size)
{
    const char *start = list + strspn(list, " ");
    const char *end = strchrnul(start, ',');
    int length = (int)min_u64((uint64_t)(end - start), size - 1);

    while (length > 0 && start[length - 1] == ' ')
        length--;
    snprintf(item, size, "%.*s", length, start);
    return *end ? end + 1 : nullptr;
}

static void move_forward(device_order *listed, size_t from, size_t to)
{
    struct ranked_device ranked = listed->items[from];

    memmove(&listed->items[to + 1], &listed->items[to], (from - to) * sizeof(ranked));
    listed->items[to] = ranked;
}

static void narrow_by(device_order *listed, const struct selector *selector)
{
    const char *list = getenv(selector->variable);
    size_t chosen = 0;
    enum recovery recovery = SKIP_IT;

    if (!list || (!*list && !selector->empty_hides_all) ||
        (selector == &ze_affinity && same_text(list, "default")))
        return;
    number_devices(listed, selector);
    while (list && recovery == SKIP_IT) {
        char item[64];

        list = next_item(list, item, sizeof(item));
        size_t place = selector->find(listed, item);
        if (place == NO_PLACE)
            recovery = selector->on_invalid;
        else if (place < chosen)
            recovery = selector->on_repeat;
        else
            move_forward(listed, place, chosen++);
    }
    listed->count = recovery == HIDE_ALL ? 0 : chosen;
}

void order_narrow(device_order *listed, enum vendor_rule rule)
{
    for (size_t i = 0; i < COUNT_OF(selectors[rule]) && selectors[rule][i]; i++)
        narrow_by(listed, selectors[rule][i]);
}

static void write_list(FILE *out, const device_order *listed, const struct selector *selector,
                       string_list ids)
{
    const char *comma = "";

    EACH (id, ids) {
        size_t place = order_place(listed, *id);

        if (place == listed->count)
            continue;

        const struct device_info *device = listed->items[place].device;
        if (selector == &cuda_visible && device->uuid)
            fprintf(out, "%s%s-%s", comma, device->partition ? "MIG" : "GPU", device->uuid);
        else
            fprintf(out, "%s%zu", comma, place);
        comma = ",";
    }
    /* An empty list would not hide every device here, but an index past the end does. */
    if (!*comma && !selector->empty_hides_all)
        fprintf(out, "%zu", listed->count);
}

bool order_select(const device_order *listed, enum vendor_rule rule, string_list ids,
                  struct fault *fault)
{
    const struct selector *selector = selectors[rule][0];
    const struct selector *second = selectors[rule][1];
    char *list = nullptr;
    size_t size;
    FILE *out = open_memstream(&list, &size);

    if (!out)
        return fail_no_memory(fault);
    write_list(out, listed, selector, ids);

    bool set = fclose(out) == 0 && list ? environment_set(selector->variable, list, fault)
                                        : fail_no_memory(fault);
    free(list);
    return set && (!second || environment_set(second->variable, nullptr, fault));
}
