#include "client/lib/self.h"

#include <limits.h>
#include <stdlib.h>

#include "client/lib/devices.h"
#include "client/lib/environment.h"

bool visibility_read(struct visibility *visibility, struct client *client, struct fault *fault)
{
    *visibility = (struct visibility){.client = client};
    if (!client_call(client, &method_list_devices, nullptr, &visibility->table, &visibility->raw,
                     fault))
        return false;
    if (devices_visible(&visibility->table, &visibility->visible))
        return true;
    visibility_free(visibility);
    return fail_no_memory(fault);
}

void visibility_free(struct visibility *visibility)
{
    free(visibility->visible.items);
    raw_reply_free(&visibility->raw);
    *visibility = (struct visibility){};
}

string_list visibility_subset(const struct visibility *visibility)
{
    return visibility->visible.count < visibility->table.devices.count ? visibility->visible
                                                                       : (string_list){};
}

/* Only the daemon knows a device's aliases, and whether one is missing or not yet probed. */
const struct device_info *visibility_find(const struct visibility *visibility, const char *name,
                                          struct fault *fault)
{
    const struct device_info *device = devices_find(&visibility->table, name);
    struct limits_request request = {.device = name};
    struct limits_reply reply;
    struct raw_reply raw;

    if (device ||
        !client_call(visibility->client, &method_get_limits, &request, &reply, &raw, fault))
        return device;
    EACH (limits, reply.limits)
        device = devices_find(&visibility->table, limits->device);
    raw_reply_free(&raw);
    /* It was found after the devices were listed. */
    if (!device)
        fail_about(fault, FAULT_NOT_READY, nullptr);
    return device;
}

bool self_blame_environment(struct fault *fault)
{
    const char *id = environment_reservation();

    if (id && fault->kind == FAULT_NO_SUCH_RESERVATION)
        fail(fault, fault->kind, "$%s names reservation %s, which has ended or never was",
             RESERVATION_VARIABLE, id);
    return false;
}

const char *self_describe(const struct fault *fault)
{
    static const struct {
        const char *parameter;
        const char *rule;
    } rules[] = {
        {"platform", "no driver of the device has that platform; `gpumemctl explain` lists them"},
        {"devices", "a device is named twice, or too many are named"},
        {"name", "a name must be printable UTF-8, of 1 to 255 bytes"},
        {"ttl_ms", "a time to live must be above zero"},
    };

    for (size_t i = 0; fault->kind == FAULT_INVALID_PARAMETER && i < COUNT_OF(rules); i++)
        if (same_text(fault->subject, rules[i].parameter))
            return rules[i].rule;
    return fault->message;
}

/* With no reservation named, the reply has no grants. */
static bool join(struct client *client, struct reservation_reply *reply, struct raw_reply *raw,
                 struct fault *fault)
{
    struct join_request request = {.id = environment_reservation()};

    *reply = (struct reservation_reply){};
    *raw = (struct raw_reply){};
    return !request.id || client_call(client, &method_join, &request, reply, raw, fault) ||
           self_blame_environment(fault);
}

bool self_share_socket(const struct client *client, struct fault *fault)
{
    char absolute[PATH_MAX];
    const char *path = client_path(client);

    if (path[0] != '/' && realpath(path, absolute))
        path = absolute;
    return same_text(path, client_default_path()) || environment_set(SOCKET_VARIABLE, path, fault);
}

bool self_join(struct client *client, struct fault *fault)
{
    struct reservation_reply reply;
    struct raw_reply raw;
    bool joined = join(client, &reply, &raw, fault);

    raw_reply_free(&raw);
    return joined;
}

static bool has_room_on(const struct reservation_info *reservation, const char *id)
{
    EACH (grant, reservation->grants)
        if (grant->size > 0 && same_text(grant->device, id))
            return true;
    return false;
}

bool visibility_default(const struct visibility *visibility, const struct device_info **chosen,
                        struct fault *fault)
{
    struct reservation_reply reply;
    struct raw_reply raw;
    int best = -1;

    *chosen = nullptr;
    if (!join(visibility->client, &reply, &raw, fault))
        return false;
    EACH (device, visibility->table.devices) {
        int merit =
            2 * has_room_on(&reply.reservation, device->id) + same_text(device->type, "gpu");

        if (merit > best && ids_contain(visibility->visible, device->id)) {
            *chosen = device;
            best = merit;
        }
    }
    raw_reply_free(&raw);
    return true;
}

#define WHY_HIDDEN "a *_VISIBLE_DEVICES variable, its job, a device cgroup or a device file's mode"

bool self_confine(struct reserve_request *request, const struct visibility *visibility,
                  struct fault *fault)
{
    /* What is made for another user cannot come out of this user's own. */
    if (!request->parent && !request->uid.known)
        request->parent = environment_reservation();

    EACH (name, request->devices) {
        const struct device_info *device = visibility_find(visibility, *name, fault);

        /* A request that may wait can wait for the probe too. */
        if (!device && fault->kind != FAULT_NOT_READY)
            return false;
        if (device && !ids_contain(visibility->visible, device->id))
            return fail(fault, FAULT_NO_SUCH_DEVICE,
                        "device %s is hidden from this process by " WHY_HIDDEN, *name);
    }
    if (request->devices.count > 0)
        return true;
    /* A card that appears during a wait may be one that this process cannot use. */
    request->among =
        value_or(request->wait_ms, 0) > 0 ? visibility->visible : visibility_subset(visibility);
    return visibility->visible.count > 0 || visibility->table.devices.count == 0 ||
           fail(fault, FAULT_NO_SUCH_DEVICE,
                "every device is hidden from this process by " WHY_HIDDEN);
}

/* Reads the devices again, if the process now sees a device that it did not. */
static bool visibility_grow(struct visibility *visibility)
{
    struct visibility later;
    struct fault ignored;
    bool grown = false;

    if (!visibility_read(&later, visibility->client, &ignored))
        return false;
    EACH (id, later.visible)
        grown |= !ids_contain(visibility->visible, *id);
    visibility_free(grown ? visibility : &later);
    if (grown)
        *visibility = later;
    return grown;
}

bool self_reserve(struct visibility *visibility, struct reserve_request request,
                  struct reservation_reply *reply, struct raw_reply *raw, struct fault *fault)
{
    uint64_t wait_ends = deadline_after(value_or(request.wait_ms, 0));

    while (self_confine(&request, visibility, fault)) {
        if (client_call(visibility->client, &method_reserve, &request, reply, raw, fault))
            return true;
        /* The cards that were known could not serve it, but a slow driver's may. */
        request.wait_ms = known(deadline_left(wait_ends));
        if (fault->kind != FAULT_NOT_ENOUGH_MEMORY || request.wait_ms.value == 0 ||
            request.devices.count > 0 || !visibility_grow(visibility))
            return self_blame_environment(fault);
    }
    return false;
}
