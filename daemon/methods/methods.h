/* The methods that the daemon serves. Each handler ends its call, at once or later. */
#pragma once

#include "daemon/service/state.h"

void methods_dispatch(struct call *call);

/* False leaves the call to be failed with `fault`. One that parks the call is called again. */
typedef bool handler(struct service *service, struct call *call, struct fault *fault);

handler handle_get_info, handle_get_interface_description;
handler handle_list_devices, handle_reload, handle_rescan;
handler handle_get_limits, handle_fit, handle_explain;
handler handle_verify;
handler handle_get_capacity, handle_list_reservations, handle_get_use, handle_get_statistics;
handler handle_reserve, handle_resize, handle_release;
handler handle_join, handle_attach, handle_extend;

extern const struct method method_get_info, method_get_interface_description;
