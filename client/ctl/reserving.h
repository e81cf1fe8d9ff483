/* Makes a reservation for the process that runs a command. */
#pragma once

#include "client/ctl/command.h"

/*
 * Keeps to the devices that this process sees and to $GPUMEM_RESERVATION. If it has to wait, it
 * says on standard error what for. Returns the reply's parameters, or says why not and exits.
 */
struct json_object *reserve_memory(struct invocation *invocation, struct reserve_request request,
                                   struct reservation_reply *reply);
