#include "client/ctl/run/job_environment.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"
#include "client/lib/devices.h"
#include "client/lib/environment.h"
#include "client/lib/loader.h"
#include "proto/apis.h"
#include "proto/layout.h"

#define CUDA_MODULE "gpumem-cuda.so"

static bool find_module(const char *name, char path[PATH_MAX])
{
    return layout_find(layout_program(), BIN_TO_MODULES, name, path);
}

static bool hold_opencl(const struct devices_reply *, [[maybe_unused]] string_list ids,
                        struct fault *fault)
{
    const char *const needed[] = {BUDGET_MODULE, LAYER_MODULE};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!find_module(needed[i], path))
            return fail(fault, FAULT_SYSTEM_FAILURE,
                        "limits cannot be enforced: %s is missing from this installation",
                        needed[i]);
    return layer_activate(path, fault);
}

static bool has_cuda(const struct devices_reply *table)
{
    EACH (device, table->devices)
        if (device_driver(device, PLATFORM_CUDA))
            return true;
    return false;
}

/* The daemon learns of CUDA from NVML, which may be missing or broken. */
static void report_unheld_cuda(const struct devices_reply *table, string_list ids)
{
    EACH (device, table->devices) {
        if (!ids_contain(ids, device->id))
            continue;
        EACH (driver, device->drivers) {
            if (same_text(driver->family, "nvidia")) {
                complain("CUDA programs are not held to the limit: NVML does not show gpumemd %s",
                         device->id);
                return;
            }
        }
    }
}

/* Last, since a sanitizer's runtime insists on being first. */
static bool preload(char *path, struct fault *fault)
{
    if (!strchr(path, ' '))
        return environment_append("LD_PRELOAD", path, fault);
    /* A space ends an entry of LD_PRELOAD, but not one of the search path. */
    *strrchr(path, '/') = '\0';
    return environment_append("LD_LIBRARY_PATH", path, fault) &&
           environment_append("LD_PRELOAD", CUDA_MODULE, fault);
}

/* Even in a job with no such card, since scripts often set CUDA_VISIBLE_DEVICES themselves. */
static bool hold_cuda(const struct devices_reply *table, string_list ids, struct fault *fault)
{
    char path[PATH_MAX];

    if (!has_cuda(table))
        report_unheld_cuda(table, ids);
    else if (find_module(CUDA_MODULE, path))
        return preload(path, fault);
    else
        complain("CUDA programs are not held to the limit: %s is not installed", CUDA_MODULE);
    return true;
}

/* Each brings its API's module into a job that sees those devices. */
static bool (*const hold_api[N_APIS])(const struct devices_reply *, string_list, struct fault *) = {
    [API_OPENCL] = hold_opencl,
    [API_CUDA] = hold_cuda,
};

static bool unlock_drivers(struct invocation *invocation, string_list visible, struct fault *fault)
{
    struct limits_request request = {.id = environment_reservation(), .visible = visible};
    struct limits_reply reply;

    ask(invocation, &method_get_limits, &request, &reply);
    EACH (conflict, reply.conflicts)
        complain("%s", *conflict);
    return environment_apply(reply.environment, fault);
}

static bool show_only(struct invocation *invocation, const struct devices_reply *table,
                      string_list shown, struct fault *fault)
{
    return shown.count == 0 ||
           (devices_show_only(table, shown, fault) &&
            environment_set(DEVICES_VARIABLE, join_texts(invocation, shown, ","), fault));
}

/* The drivers' variables are those for the devices that the job's processes will count as seen. */
static bool serve_devices(struct invocation *invocation, const struct devices_reply *table,
                          struct fault *fault)
{
    string_list visible;

    if (!devices_visible(table, &visible))
        return fail_no_memory(fault);

    bool served = unlock_drivers(invocation, visible, fault);

    for (enum api api = 0; served && api < N_APIS; api++)
        served = hold_api[api](table, visible, fault);
    free(visible.items);
    return served;
}

static string_map read_environment(struct invocation *invocation)
{
    string_map variables = {};
    size_t count = 0;

    while (environ && environ[count])
        count++;
    variables.items = allocate(invocation, count, sizeof(*variables.items));
    for (size_t i = 0; i < count; i++) {
        size_t length = strcspn(environ[i], "=");
        const char *name = memcpy(allocate(invocation, length, 1), environ[i], length);
        const char *value = getenv(name);

        if (value)
            variables.items[variables.count++] = (struct variable_value){name, value};
    }
    return variables;
}

static const char *value_in(string_map variables, const char *name)
{
    EACH (variable, variables)
        if (same_text(variable->name, name))
            return variable->value;
    return nullptr;
}

static string_map changes_since(struct invocation *invocation, string_map before)
{
    string_map after = read_environment(invocation);
    string_map changes = {allocate(invocation, before.count + after.count, sizeof(*after.items)),
                          0};

    EACH (variable, before)
        if (!getenv(variable->name))
            changes.items[changes.count++] = (struct variable_value){variable->name, nullptr};
    EACH (variable, after)
        if (!same_text(value_in(before, variable->name), variable->value))
            changes.items[changes.count++] = *variable;
    return changes;
}

string_map job_environment(struct invocation *invocation, const char *reservation,
                           string_list shown)
{
    const struct devices_reply *table = &ask_visibility(invocation)->table;
    string_map before = read_environment(invocation);
    struct fault fault;

    if (!environment_set(RESERVATION_VARIABLE, reservation, &fault) ||
        !self_share_socket(invocation->client, &fault) ||
        !show_only(invocation, table, shown, &fault) || !serve_devices(invocation, table, &fault))
        die(invocation, &fault);
    return changes_since(invocation, before);
}
