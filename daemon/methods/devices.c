/* The device table: ListDevices, Explain, Reload and Rescan. */
#include "daemon/service/discovery.h"

#include "daemon/devices/explain.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/reload.h"

static struct device_info describe_device(const struct device *device, struct arena *arena)
{
    struct device_info info = {
        .id = device->id,
        .name = device_seen(device)->name,
        .type = device_seen(device)->type,
        .uuid = device->uuid,
        .pci = device->pci,
        .unified_memory = device->unified_memory,
        .physical_size = device->physical_size,
        .vendor = device_seen(device)->vendor,
        .size = device->size,
        .partition = device->partition,
        .nodes = device->nodes,
    };

    EACH (view, device->views)
        *ARENA_APPEND(arena, info.drivers) = (struct driver){
            .platform = view->seen->platform,
            .global_mem_size = view->seen->figures.global_mem_size,
            .max_alloc_size = view->seen->figures.max_alloc_size,
            .address_bits = view->seen->figures.address_bits,
            .family = view->family->name,
            .version = view->seen->version,
            .library = view->probed->library,
            .key = view->seen->key,
            .ordinal = view->seen->ordinal,
        };
    return info;
}

bool handle_list_devices(struct service *service, struct call *call, struct fault *fault)
{
    struct devices_reply reply = {.problems = service->table->problems};

    (void)fault;
    EACH (device, service->table->devices)
        *ARENA_APPEND(&call->arena, reply.devices) = describe_device(device, &call->arena);
    call_reply(call, &reply);
    return true;
}

bool handle_explain(struct service *service, struct call *call, struct fault *fault)
{
    const struct device_request *request = call->request;
    const struct lease *home = caller_home(service, call);
    struct explain_reply reply = {.problems = service->table->problems};
    const struct device *only;
    struct caller_setup setup;

    if (!find_device(service, request->device, &only, fault) ||
        !caller_setup(service, call, &(struct limits_request){0}, &setup, fault))
        return false;
    EACH (device, service->table->devices) {
        bool outside;

        if (!only || device == only)
            *ARENA_APPEND(&call->arena, reply.explanations) =
                explain_device(device, &call->peer->user, &setup.environment,
                               caller_ration(service, home, device, &outside), &call->arena);
    }
    call_reply(call, &reply);
    return true;
}

bool handle_reload(struct service *service, struct call *call, struct fault *fault)
{
    (void)fault;
    reload_config(service, call);
    return true;
}

bool handle_rescan(struct service *service, struct call *call, struct fault *fault)
{
    (void)fault;
    discovery_rescan(service, call);
    return true;
}
