#include "daemon/ledger/placement.h"

static bool fail_to_find(const struct table *table, const char *name, struct fault *fault)
{
    return table->complete ? fail_about(fault, FAULT_NO_SUCH_DEVICE, name)
                           : fail_about(fault, FAULT_NOT_READY, nullptr);
}

bool find_device(const struct table *table, const char *name, const struct device **device,
                 struct fault *fault)
{
    *device = name ? table_find(table, name) : nullptr;
    return *device || !name || fail_to_find(table, name, fault);
}

device_list devices_named(const struct table *table, string_list names, struct arena *arena)
{
    bool *named = arena_calloc(arena, table->devices.count, sizeof(*named));
    device_list devices = {};

    EACH (name, names) {
        const struct device *device = table_find(table, *name);

        if (device)
            named[device - table->devices.items] = true;
    }
    EACH (device, table->devices)
        if (!names.items || named[device - table->devices.items])
            *ARENA_APPEND(arena, devices) = device;
    return devices;
}

static bool take_named(const struct ledger *ledger, string_list names, const struct user *caller,
                       struct demand *demand, struct arena *arena, struct fault *fault)
{
    if (names.count == 0 || names.count > JOB_SLOTS)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "devices");
    EACH (name, names) {
        const struct device *device = table_find(ledger->table, *name);

        if (!device)
            return fail_to_find(ledger->table, *name, fault);
        EACH (listed, demand->devices)
            if (*listed == device->books)
                return fail_about(fault, FAULT_INVALID_PARAMETER, "devices");
        if (!user_may_take(ledger, caller, device))
            return fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
        *ARENA_APPEND(arena, demand->devices) = device->books;
    }
    return true;
}

static bool take_candidates(const struct ledger *ledger, device_list candidates,
                            const struct user *caller, struct demand *demand, struct arena *arena,
                            struct fault *fault)
{
    const struct job *parent = demand->taker.parent;
    bool gpus_only = !parent && ledger->table->has_gpu;
    bool shut_out = false;

    demand->any_one = true;
    EACH (each, candidates) {
        const struct device *device = *each;

        if (parent ? account_state(parent, account_find(parent, device->books)) != ACCOUNT_RESERVED
                   : gpus_only && device_is_cpu(device))
            continue;
        if (user_may_take(ledger, caller, device))
            *ARENA_APPEND(arena, demand->devices) = device->books;
        else
            shut_out = true;
    }
    if (demand->devices.count > 0)
        return true;
    if (shut_out || !ledger->table->complete)
        return fail_about(fault, shut_out ? FAULT_PERMISSION_DENIED : FAULT_NOT_READY, nullptr);
    fail(fault, FAULT_NOT_ENOUGH_MEMORY, "there is no %s that the caller can use%s",
         gpus_only ? "GPU" : "device", gpus_only ? "; a CPU device is chosen only by name" : "");
    fault->requested = demand->size;
    return false;
}

bool placement_choose(const struct ledger *ledger, const struct reserve_request *asked,
                      const struct user *caller, struct demand *demand, struct arena *arena,
                      struct fault *fault)
{
    demand->devices = (books_list){};
    if (!demand->taker.parent && !user_may_reserve(ledger, caller))
        return fail_about(fault, FAULT_PERMISSION_DENIED, nullptr);
    if (asked->devices.items)
        return take_named(ledger, asked->devices, caller, demand, arena, fault);
    return take_candidates(ledger, devices_named(ledger->table, asked->among, arena), caller,
                           demand, arena, fault);
}
