/* The device table: ListDevices, Reload and Rescan. */
#include "daemon/devices/listing.h"
#include "daemon/methods/methods.h"
#include "daemon/service/discovery.h"
#include "daemon/service/reload.h"

bool handle_list_devices(struct service *service, struct call *call, struct fault *)
{
    struct devices_reply reply = table_describe(service->table, &call->arena);

    call_reply(call, &reply);
    return true;
}

bool handle_reload(struct service *service, struct call *call, struct fault *)
{
    reload_config(service, call);
    return true;
}

bool handle_rescan(struct service *service, struct call *call, struct fault *)
{
    discovery_rescan(service, call);
    return true;
}
