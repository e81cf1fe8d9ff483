#include "daemon/methods/placement.h"

#include "daemon/methods/caller.h"
#include "proto/job_limits.h"

static bool is_listed(account_list accounts, const struct account *account)
{
    EACH (listed, accounts)
        if (*listed == account)
            return true;
    return false;
}

static bool take_named(const struct service *service, struct call *call, string_list names,
                       struct demand *demand, struct fault *fault)
{
    if (names.count == 0 || names.count > JOB_SLOTS)
        return fail_about(fault, FAULT_INVALID_PARAMETER, "devices");
    EACH (name, names) {
        const struct device *device;

        if (!find_device(service, *name, &device, fault))
            return false;
        if (is_listed(demand->accounts, device->account))
            return fail_about(fault, FAULT_INVALID_PARAMETER, "devices");
        if (!caller_may_take(service, call, device))
            return fail_about(fault, FAULT_PERMISSION_DENIED, NULL);
        *ARENA_APPEND(&call->arena, demand->accounts) = device->account;
    }
    return true;
}

static bool take_candidates(const struct service *service, struct call *call, string_list among,
                            struct demand *demand, struct fault *fault)
{
    bool gpus_only = !demand->parent && service->table->has_gpu;
    bool shut_out = false;

    demand->any_one = true;
    device_list devices = devices_named(service->table, among, &call->arena);
    EACH (each, devices) {
        const struct device *device = *each;

        if (demand->parent ? !lease_share(demand->parent, device->account)
                           : gpus_only && device_is_cpu(device))
            continue;
        if (caller_may_take(service, call, device))
            *ARENA_APPEND(&call->arena, demand->accounts) = device->account;
        else
            shut_out = true;
    }
    if (demand->accounts.count > 0)
        return true;
    if (shut_out || !service->table->complete)
        return fail_about(fault, shut_out ? FAULT_PERMISSION_DENIED : FAULT_NOT_READY, NULL);
    fail(fault, FAULT_NOT_ENOUGH_MEMORY, "there is no %s that the caller can use%s",
         gpus_only ? "GPU" : "device", gpus_only ? "; a CPU device is chosen only by name" : "");
    fault->requested = demand->size;
    return false;
}

bool placement_choose(const struct service *service, struct call *call, struct demand *demand,
                      struct fault *fault)
{
    const struct reserve_request *request = call->request;

    demand->accounts = (account_list){0};
    return request->devices.items ? take_named(service, call, request->devices, demand, fault)
                                  : take_candidates(service, call, request->among, demand, fault);
}
