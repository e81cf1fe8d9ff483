/* The device table: ListDevices, Explain, Reload and Rescan. */
#include "daemon/service/devices.h"

#include "daemon/devices/explain.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/reload.h"

static struct device describe_card(const struct card *card, struct arena *arena)
{
    struct device device = {
        .id = card->id,
        .name = card_seen(card)->name,
        .type = card_seen(card)->type,
        .uuid = card->uuid,
        .pci = card->pci,
        .unified_memory = card->unified_memory,
        .physical_size = card->physical_size,
        .vendor = card_seen(card)->vendor,
        .size = card->size,
        .partition = card->partition,
        .nodes = card->nodes,
    };

    EACH (view, card->views)
        *ARENA_APPEND(arena, device.drivers) = (struct driver){
            .platform = view->seen->platform,
            .global_mem_size = view->seen->figures.global_mem_size,
            .max_alloc_size = view->seen->figures.max_alloc_size,
            .address_bits = view->seen->figures.address_bits,
            .family = view->family->name,
            .version = view->seen->version,
            .library = view->survey->library,
            .key = view->seen->key,
            .ordinal = view->seen->ordinal,
        };
    return device;
}

bool handle_list_devices(struct service *service, struct call *call, struct fault *fault)
{
    struct devices_reply reply = {.problems = service->table->problems};

    (void)fault;
    EACH (card, service->table->cards)
        *ARENA_APPEND(&call->arena, reply.devices) = describe_card(card, &call->arena);
    call_reply(call, &reply);
    return true;
}

bool handle_explain(struct service *service, struct call *call, struct fault *fault)
{
    const struct device_request *request = call->request;
    const struct lease *home = caller_home(service, call);
    struct explain_reply reply = {.problems = service->table->problems};
    const struct card *only;
    struct outlook outlook;

    if (!find_card(service, request->device, &only, fault) ||
        !caller_outlook(service, call, &(struct limits_request){0}, &outlook, fault))
        return false;
    EACH (card, service->table->cards) {
        bool outside;

        if (!only || card == only)
            *ARENA_APPEND(&call->arena, reply.explanations) =
                explain_card(card, &call->peer->person, &outlook.environment,
                             caller_ration(service, home, card, &outside), &call->arena);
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
    devices_rescan(service, call);
    return true;
}
