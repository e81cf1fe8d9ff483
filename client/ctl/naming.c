#include "client/ctl/naming.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "client/ctl/output.h"
#include "client/lib/devices.h"
#include "proto/text.h"

const char *chosen_device(struct invocation *invocation, size_t operand)
{
    const char *by_option = option_text(invocation, "device");

    if (operand >= invocation->operands.count)
        return by_option;

    const char *name = invocation->operands.items[operand];
    if (by_option)
        die_usage(invocation, "name the device once: by --device or as an argument");
    if (!*name || !text_is_printable(name))
        die_usage(invocation, "\"%.200s\" cannot be a device's name", name);
    return name;
}

const char *device_id(struct invocation *invocation, const char *name)
{
    struct fault fault;
    const struct device_info *device = visibility_find(ask_visibility(invocation), name, &fault);

    if (!device)
        die(invocation, &fault);
    return device->id;
}

const char *join_texts(struct invocation *invocation, string_list texts, const char *separator)
{
    size_t length = 0;

    if (texts.count == 0)
        return nullptr;
    EACH (text, texts)
        length += strlen(*text) + strlen(separator);

    char *joined = allocate(invocation, length, 1);
    char *end = joined;
    EACH (text, texts)
        end = stpcpy(stpcpy(end, text == texts.items ? "" : separator), *text);
    return joined;
}

const char *device_label(struct invocation *invocation, const char *id)
{
    static char label[320];
    const struct visibility *visibility = ask_visibility(invocation);
    const struct device_info *device = devices_find(&visibility->table, id);

    if (!device)
        return "(missing)";
    snprintf(label, sizeof(label), "%s%s", device->name,
             ids_contain(visibility->visible, id) ? "" : " (hidden from this process)");
    return label;
}

const char *user_name(uint64_t uid)
{
    /* A look-up may cross the network, and a few users hold most of a long list. */
    static struct {
        uint64_t uid;
        char name[64];
    } cache[251];
    typeof(*cache) *entry = &cache[uid % COUNT_OF(cache)];

    if (entry->name[0] && entry->uid == uid)
        return entry->name;

    const struct passwd *account = getpwuid((uid_t)uid);
    entry->uid = uid;
    if (account)
        snprintf(entry->name, sizeof(entry->name), "%s", account->pw_name);
    else
        snprintf(entry->name, sizeof(entry->name), "%" PRIu64, uid);
    return entry->name;
}

void report_if_no_devices(struct invocation *invocation)
{
    if (ask_visibility(invocation)->table.devices.count == 0)
        complain("gpumemd knows no device; `gpumemctl status` says why");
}

void print_problems(problem_list problems)
{
    if (problems.count > 0)
        puts("\nProblems:");
    EACH (problem, problems)
        say("  %s: %s", problem->source, problem->message);
}
