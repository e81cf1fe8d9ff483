#include "client/lib/caller.h"

#include <limits.h>
#include <stdlib.h>

#include "client/lib/devices.h"
#include "client/lib/environment.h"

bool survey_take(struct survey *survey, struct link *link, struct fault *fault)
{
    *survey = (struct survey){.link = link};
    if (!link_call(link, &method_list_devices, NULL, &survey->table, &survey->answer, fault))
        return false;
    if (devices_visible(&survey->table, &survey->visible))
        return true;
    survey_free(survey);
    return fail_no_memory(fault);
}

void survey_free(struct survey *survey)
{
    free(survey->visible.items);
    answer_free(&survey->answer);
    *survey = (struct survey){0};
}

string_list survey_subset(const struct survey *survey)
{
    return survey->visible.count < survey->table.devices.count ? survey->visible : (string_list){0};
}

/* Only the daemon knows a device's aliases, and whether one is missing or not yet probed. */
const struct device *survey_find(const struct survey *survey, const char *name, struct fault *fault)
{
    const struct device *device = devices_find(&survey->table, name);
    struct limits_request request = {.device = name};
    struct limits_reply reply;
    struct answer answer;

    if (device || !link_call(survey->link, &method_get_limits, &request, &reply, &answer, fault))
        return device;
    EACH (limits, reply.limits)
        device = devices_find(&survey->table, limits->device);
    answer_free(&answer);
    /* It was found after the survey. */
    if (!device)
        fail_about(fault, FAULT_NOT_READY, NULL);
    return device;
}

bool caller_blame_environment(struct fault *fault)
{
    const char *id = environment_reservation();

    if (id && fault->kind == FAULT_NO_SUCH_RESERVATION)
        fail(fault, fault->kind, "$%s names reservation %s, which has ended or never was",
             RESERVATION_VARIABLE, id);
    return false;
}

const char *caller_describe(const struct fault *fault)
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
static bool join(struct link *link, struct reservation_reply *reply, struct answer *answer,
                 struct fault *fault)
{
    struct join_request request = {.id = environment_reservation()};

    *reply = (struct reservation_reply){0};
    *answer = (struct answer){0};
    return !request.id || link_call(link, &method_join, &request, reply, answer, fault) ||
           caller_blame_environment(fault);
}

bool caller_share_socket(const struct link *link, struct fault *fault)
{
    char absolute[PATH_MAX];
    const char *path = link_path(link);

    if (path[0] != '/' && realpath(path, absolute))
        path = absolute;
    return same_text(path, link_default_path()) || environment_set(SOCKET_VARIABLE, path, fault);
}

bool caller_join(struct link *link, struct fault *fault)
{
    struct reservation_reply reply;
    struct answer answer;
    bool joined = join(link, &reply, &answer, fault);

    answer_free(&answer);
    return joined;
}

static bool has_room_on(const struct reservation *reservation, const char *id)
{
    EACH (grant, reservation->grants)
        if (grant->size > 0 && same_text(grant->device, id))
            return true;
    return false;
}

bool survey_default(const struct survey *survey, const struct device **chosen, struct fault *fault)
{
    struct reservation_reply reply;
    struct answer answer;
    int best = -1;

    *chosen = NULL;
    if (!join(survey->link, &reply, &answer, fault))
        return false;
    EACH (device, survey->table.devices) {
        int merit =
            2 * has_room_on(&reply.reservation, device->id) + same_text(device->type, "gpu");

        if (merit > best && ids_contain(survey->visible, device->id)) {
            *chosen = device;
            best = merit;
        }
    }
    answer_free(&answer);
    return true;
}

#define WHY_HIDDEN "a *_VISIBLE_DEVICES variable, its job, a device cgroup or a device file's mode"

bool caller_confine(struct reserve_request *request, const struct survey *survey,
                    struct fault *fault)
{
    /* What is made for another user cannot come out of this user's own. */
    if (!request->parent && !request->uid.known)
        request->parent = environment_reservation();

    EACH (name, request->devices) {
        const struct device *device = survey_find(survey, *name, fault);

        /* A request that may wait can wait for the probe too. */
        if (!device && fault->kind != FAULT_NOT_READY)
            return false;
        if (device && !ids_contain(survey->visible, device->id))
            return fail(fault, FAULT_NO_SUCH_DEVICE,
                        "device %s is hidden from this process by " WHY_HIDDEN, *name);
    }
    if (request->devices.count > 0)
        return true;
    /* A card that appears during a wait may be one that this process cannot use. */
    request->among = value_or(request->wait_ms, 0) > 0 ? survey->visible : survey_subset(survey);
    return survey->visible.count > 0 || survey->table.devices.count == 0 ||
           fail(fault, FAULT_NO_SUCH_DEVICE,
                "every device is hidden from this process by " WHY_HIDDEN);
}

/* Takes the survey again, if the process now sees a device that it did not. */
static bool survey_grow(struct survey *survey)
{
    struct survey later;
    struct fault ignored;
    bool grown = false;

    if (!survey_take(&later, survey->link, &ignored))
        return false;
    EACH (id, later.visible)
        grown |= !ids_contain(survey->visible, *id);
    survey_free(grown ? survey : &later);
    if (grown)
        *survey = later;
    return grown;
}

bool caller_reserve(struct survey *survey, struct reserve_request request,
                    struct reservation_reply *reply, struct answer *answer, struct fault *fault)
{
    uint64_t wait_ends = deadline_after(value_or(request.wait_ms, 0));

    while (caller_confine(&request, survey, fault)) {
        if (link_call(survey->link, &method_reserve, &request, reply, answer, fault))
            return true;
        /* The cards that were known could not serve it, but a slow driver's may. */
        request.wait_ms = known(deadline_left(wait_ends));
        if (fault->kind != FAULT_NOT_ENOUGH_MEMORY || request.wait_ms.value == 0 ||
            request.devices.count > 0 || !survey_grow(survey))
            return caller_blame_environment(fault);
    }
    return false;
}

struct fit_request caller_fit_request(const struct limits_request *program, uint64_t size)
{
    return (struct fit_request){size,
                                program->device,
                                program->platform,
                                program->visible,
                                program->untouched,
                                program->pointer_bits};
}
